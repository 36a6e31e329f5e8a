package directory

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

func members(numbers ...int) (ms []membership.Member) {
	for _, i := range numbers {
		ms = append(ms, member(i))
	}
	return ms
}

func TestFirstClaimWinsUntilUnregistered(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		a, b := c.nodes[0], c.nodes[1]
		for _, key := range []string{"", "7", "007", "a", "A", "a/b", "\x00", "\xff\xfe", strings.Repeat("k", ident.MaxKeyBytes)} {
			id := ident.GrainID{Type: "T", Key: key}
			if host, err := b.Lookup(c.t.Context(), id); !host.IsZero() || err != nil {
				c.t.Errorf("Lookup(%v) before any claim = %v, %v", id, host, err)
			}
			a.expect(id, a)
			b.expect(id, a)
			if host, err := b.Lookup(c.t.Context(), id); host != a.self || err != nil {
				c.t.Errorf("Lookup(%v) = %v, %v; want %v", id, host, err, a.self)
			}
			a.deactivate(id)
			synctest.Wait()
			b.expect(id, b)
		}
		c.audit()
	})
}

func TestOnlyMovingRangesWait(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		a, b := c.nodes[0], c.nodes[1]
		moving := c.grainOwned(members(0, 1), members(0, 1, 2), a.self, siloID(2))
		arrived := c.grainOwned(members(0, 1), members(0, 1, 2), b.self, siloID(2))
		a.expect(moving, a)
		release := c.hold(func(m message) bool { return m.Fetch != nil && m.to == a })
		joiner := c.join()
		c.spread()

		remote, local := b.expectLater(moving, a), joiner.expectLater(moving, a)
		if remote() || local() {
			c.t.Error("a range was served before its entries had arrived")
		}
		if !b.expectLater(arrived, b)() || !b.expectLater(c.grainAt(a), b)() {
			c.t.Error("a range that is not moving waits")
		}
		release()
		if !remote() || !local() {
			c.t.Error("requests still wait after the hand-off")
		}
		c.audit()
	})
}

// The owner grants a claim and dies. The next owner scans the host before the
// grant arrives there, finds nothing, and gives the grain to another silo.
func TestGrantOvertakenByRecoveryIsRepeated(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		host, owner, next := c.nodes[0], c.nodes[1], c.nodes[2]
		id := c.grainOwned(members(0, 1, 2), members(0, 2), owner.self, next.self)
		gate := make(chan struct{})
		c.route(func(m message) ([]byte, error) {
			answer, err := m.deliver()
			if m.Batch != nil && m.to == owner {
				<-gate
			}
			return answer, err
		})
		done := host.expectLater(id, next)
		c.evict(owner)
		c.spread()
		next.expect(id, next)
		close(gate)
		synctest.Wait()
		if !done() {
			c.t.Error("the registration was not repeated")
		}
		c.audit()
	})
}

func TestScanVoidsAGrantAboutToBeConfirmed(t *testing.T) {
	var claim Claim
	const granted = 7<<phaseBits | phaseGranted
	claim.state.Store(granted)
	if _, confirmed := claim.inspect(); confirmed || claim.state.Load() == granted {
		t.Errorf("the scan reported %v and left state %b", confirmed, claim.state.Load())
	}
}

func TestScanAndConfirmationAgree(t *testing.T) {
	for range 20_000 {
		var (
			claim     Claim
			watermark atomic.Uint64
		)
		confirmed := make(chan bool)
		go func() { confirmed <- claim.confirm(1, 1, &watermark) }()
		watermark.Store(2)
		if _, reported := claim.inspect(); reported != <-confirmed {
			t.Fatalf("reported is %v, and confirmed is not", reported)
		}
	}
}

func TestRecoveryPicksTheSameRecordInEitherOrder(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		n := c.nodes[0]
		id := c.grainAt(n)
		for _, pair := range [][]record{
			{{id, siloID(0), 1}, {id, siloID(1), 9}},
			{{id, siloID(1), 9}, {id, siloID(1), 1}},
		} {
			for _, order := range [][]record{pair, {pair[1], pair[0]}} {
				n.install(order, wholeRing)
				if got := n.extract(wholeRing); !slices.Equal(got, pair[:1]) {
					c.t.Errorf("%v left %v; want %v", order, got, pair[0])
				}
			}
		}
	})
}

func TestRecoveryWaitsForEveryLiveMember(t *testing.T) {
	simulate(t, 4, func(c *cluster) {
		a, host, owner, silent := c.nodes[0], c.nodes[1], c.nodes[2], c.nodes[3]
		c.drain(host)
		c.spread()
		id := c.grainOwned(members(0, 2, 3), members(0, 3), owner.self, a.self)
		host.expect(id, host)
		release := c.hold(func(m message) bool { return m.Scan != nil && m.to == host })
		c.evict(owner)
		c.spread()
		done := a.expectLater(id, host)
		time.Sleep(30 * time.Second)
		if done() {
			c.t.Error("recovery ended without the answer of a draining member")
		}
		release()

		c.hold(func(m message) bool { return m.to == silent })
		c.change(slices.Clone)
		c.change(slices.Clone)
		c.spread(a, host)
		done = a.expectLater(id, host)
		c.evict(silent)
		c.spread()
		if !done() {
			c.t.Error("recovery waits for a dead member")
		}
		c.audit()
	})
}

func TestRangeThatLeftAndReturnedUnseenIsRecovered(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		host, owner := c.nodes[0], c.nodes[1]
		id := c.grainOwned(members(0, 1), members(0, 1, 2), owner.self, siloID(2))
		host.expect(id, host)
		release := c.hold(func(m message) bool { return m.from == owner })
		interim := c.join()
		missed := c.latest()
		c.drain(interim)
		c.spread(owner)

		// The grain changes hosts in the view that its owner never sees.
		host.see(missed)
		interim.see(missed)
		host.deactivate(id)
		synctest.Wait()
		interim.expect(id, interim)

		release()
		host.expect(id, interim)
		c.audit()
	})
}

func TestDonorDiesHalfwayThroughAHandOff(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		donor, host := c.nodes[0], c.nodes[1]
		c.populate(6000, 1000)
		var stalled atomic.Bool
		c.hold(func(m message) bool {
			later := m.Fetch != nil && m.Fetch.Offset > 0
			if later {
				stalled.Store(true)
			}
			return later
		})
		c.drain(donor)
		c.spread()
		if !stalled.Load() {
			c.t.Fatal("the hand-off took one piece")
		}
		for _, id := range slices.Collect(maps.Keys(host.table))[:100] {
			host.deactivate(id)
		}
		c.evict(donor)
		c.audit()
	})
}

func TestOldUnregistrationSparesANewerClaim(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		host, owner := c.nodes[0], c.nodes[1]
		id := c.grainAt(owner)
		host.expect(id, host)
		old, _ := host.table[id].inspect()
		host.deactivate(id)
		host.expect(id, host)
		for _, kind := range []opKind{opUnregister, opRegister, opUnregister} {
			owner.apply(owner.view, host.self, &op{kind, id, old, nil}, ident.Hash(id))
			owner.expect(id, host)
		}
		c.audit()
	})
}

func TestStaleEntryOfALiveSiloIsReplacedByThatSilo(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		host, owner := c.nodes[0], c.nodes[1]
		id := c.grainAt(owner)
		owner.install([]record{{id, host.self, 0}}, wholeRing)
		owner.expect(id, host)
		host.expect(id, host)
		c.audit()
	})
}

func TestDeadHostLosesItsGrains(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		a, host, owner := c.nodes[0], c.nodes[1], c.nodes[2]
		id := c.grainAt(owner)
		host.expect(id, host)
		c.populate(100, 0)
		c.evict(host)
		c.spread(a) // the owner learns from the request
		if got, err := a.Lookup(c.t.Context(), id); !got.IsZero() || err != nil {
			c.t.Errorf("Lookup = %v, %v; want no host", got, err)
		}
		a.expect(id, a)
		c.audit()
	})
}

func TestSiloFromANewerViewIsUnknownNotDead(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		lagging, owner := c.nodes[0], c.nodes[1]
		c.hold(func(m message) bool { return m.to == lagging })
		joiner := c.join()
		c.spread(joiner)
		id := c.grainAt(owner)
		joiner.expect(id, joiner)
		if lagging.view == joiner.view {
			c.t.Fatal("the silo does not lag")
		}
		lagging.expect(id, joiner)
		if lagging.view != joiner.view {
			c.t.Error("the silo did not catch up")
		}
	})
}

func TestCancelledRegistrationLeavesNoEntry(t *testing.T) {
	// Each case returns what happens after the caller has given up.
	cases := map[string]func(c *cluster, owner *node) func(){
		"reply lost": func(c *cluster, _ *node) func() {
			c.route(func(m message) ([]byte, error) { _, _ = m.deliver(); return nil, errNetwork })
			return func() { c.route(message.deliver) }
		},
		"range locked until a member is evicted": func(c *cluster, _ *node) func() {
			c.hold(func(m message) bool { return m.to == c.nodes[2] })
			c.change(slices.Clone)
			c.change(slices.Clone)
			c.spread()
			return func() { c.evict(c.nodes[2]) }
		},
		"request delivered after its removal": func(c *cluster, _ *node) func() {
			late := delayFirstBatch(c)
			return func() { c.route(message.deliver); c.audit(); late() }
		},
		"request delivered after the range has left and returned": func(c *cluster, owner *node) func() {
			late := delayFirstBatch(c)
			return func() {
				c.drain(owner)
				c.audit()
				c.drain(c.nodes[0])
				c.drain(c.nodes[2])
				c.audit()
				late()
			}
		},
	}
	for name, arrange := range cases {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				host, owner := c.nodes[0], c.nodes[1]
				afterwards := arrange(c, owner)
				ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
				defer cancel()
				if _, err := host.activate(ctx, c.grainAt(owner)); !errors.Is(err, fault.ErrNotRun) || !errors.Is(err, context.DeadlineExceeded) {
					c.t.Errorf("Register returned %v", err)
				}
				afterwards()
				c.audit()
			})
		})
	}
}

// delayFirstBatch breaks batches to the first silo that is sent one, and
// returns a function that delivers the first after all.
func delayFirstBatch(c *cluster) func() {
	var first atomic.Pointer[message]
	c.route(func(m message) ([]byte, error) {
		if m.Batch != nil && (first.CompareAndSwap(nil, &m) || first.Load().to == m.to) {
			return nil, errNetwork
		}
		return m.deliver()
	})
	return func() {
		m := *first.Load()
		m.ctx = c.t.Context()
		_, _ = m.deliver() // refusing it is right
	}
}

func TestFlushWaitsForTheHandOff(t *testing.T) {
	for name, end := range map[string]func(c *cluster, release func()){
		"fetched":        func(_ *cluster, release func()) { release() },
		"recipient dies": func(c *cluster, _ func()) { c.evict(c.nodes[1]) },
		"recipient recovers": func(c *cluster, release func()) {
			c.change(slices.Clone)
			c.change(slices.Clone)
			c.spread()
			release()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(c *cluster) {
				c.populate(100, 0)
				release := c.hold(func(m message) bool { return m.Fetch != nil })
				c.drain(c.nodes[0])
				c.spread()
				ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
				defer cancel()
				if err := c.nodes[0].Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
					c.t.Errorf("Flush before the hand-off returned %v", err)
				}
				end(c, release)
				c.audit()
			})
		})
	}
}

func TestWaitingRequestsAreBounded(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		c.hold(func(m message) bool { return m.Fetch != nil && m.to == c.nodes[0] })
		joiner := c.join()
		c.spread()
		locked := c.grainOwned(members(0, 1), members(0, 1, 2), siloID(0), joiner.self)
		for range maxWaiting {
			joiner.dispatch(&call{op: op{Grain: locked}, position: ident.Hash(locked), done: make(chan outcome, 1)})
		}
		_, err := joiner.activate(c.t.Context(), locked)
		if !errors.Is(err, fault.ErrNotRun) || !errors.Is(err, fault.ErrOverloaded) || !strings.Contains(err.Error(), "32768") {
			c.t.Errorf("Register beyond the limit returned %v", err)
		}
		joiner.expect(c.grainOwned(members(0, 1), members(0, 1, 2), siloID(1), joiner.self), joiner)
	})
}

func TestStopFailsRequests(t *testing.T) {
	for name, stop := range map[string]func(c *cluster, n *node){
		"closed":  func(_ *cluster, n *node) { n.Close() },
		"evicted": func(c *cluster, n *node) { c.evict(n); c.spread(n) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, func(c *cluster) {
				n := c.nodes[0]
				local, remote := c.grainAt(n), c.grainAt(c.nodes[1])
				fails := func(id ident.GrainID) {
					if _, err := n.activate(context.Background(), id); !errors.Is(err, fault.ErrStopped) || !errors.Is(err, fault.ErrNotRun) {
						c.t.Errorf("Register returned %v", err)
					}
				}
				c.hold(func(message) bool { return true })
				c.tasks.Go(func() { fails(remote) })
				synctest.Wait()
				stop(c, n)
				fails(local)
			})
		})
	}
}

func TestRequestsWaitForTheFirstView(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		a, joiner := c.nodes[0], c.join()
		c.spread(a)
		served, made := a.expectLater(c.grainAt(joiner), a), joiner.expectLater(c.grainAt(a), joiner)
		c.spread(joiner)
		if !served() || !made() {
			c.t.Error("requests still wait after the first view")
		}
		c.audit()
	})
}

func TestBadRequestsChangeNothing(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		n := c.nodes[0]
		c.populate(50, 0)
		encode := func(r request) []byte {
			body, err := codec.Marshal(r)
			if err != nil {
				c.t.Fatal(err)
			}
			return body
		}
		register := &batch{1 << 40, []op{{opRegister, c.grainAt(n), 1, nil}}}
		for _, bad := range []struct {
			from ident.SiloID
			body []byte
			want string
		}{
			{siloID(1), []byte{0xc1}, "malformed"},
			{siloID(1), encode(request{Batch: register})[:20], "malformed"},
			{siloID(1), encode(request{}), "unknown kind"},
			{siloID(1), encode(request{View: 99, Batch: register}), "view 99"},
			{siloID(9), encode(request{View: n.view, Batch: register}), "not a member"},
		} {
			if _, err := n.Serve(c.t.Context(), bad.from, bad.body); err == nil || !strings.Contains(err.Error(), bad.want) {
				c.t.Errorf("Serve returned %v; want an error with %q", err, bad.want)
			}
		}
		c.audit()
	})
}

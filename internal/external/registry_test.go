package external

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	public "github.com/granary/granary/directory"
	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store/memory"
)

// A cluster is registries over one store, whose views move only when they refresh.
type cluster struct {
	t      *testing.T
	shared *memory.Store

	mu    sync.Mutex
	view  *membership.View
	nodes []*node
}

type node struct {
	*Registry
	t         *testing.T
	id        ident.SiloID
	store     *sim.Store
	view      *membership.View
	refreshes int
}

func simulate(t *testing.T, script func(*cluster)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		c := &cluster{t: t, shared: memory.New(), view: &membership.View{}}
		defer func() {
			for _, n := range c.nodes {
				n.Close()
				_ = n.store.Close()
			}
		}()
		script(c)
	})
}

func (c *cluster) join() *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := &node{t: c.t, id: ident.NewSiloID(fmt.Sprintf("silo%03d:1", len(c.nodes)), 1), store: sim.NewStore(c.shared)}
	c.view = &membership.View{Members: append(slices.Clone(c.view.Members), membership.Member{ID: n.id})}
	c.nodes, n.view = append(c.nodes, n), c.view
	n.Registry = New(Config{Self: n.id, Cluster: "test", Directory: public.OnStore(n.store),
		View: func() *membership.View {
			c.mu.Lock()
			defer c.mu.Unlock()
			return n.view
		},
		Refresh: func(context.Context) (*membership.View, error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			n.view = c.view
			n.refreshes++
			return n.view, nil
		}})
	return n
}

// evict tells every silo but the victim.
func (c *cluster) evict(victim *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.view = &membership.View{Members: slices.DeleteFunc(slices.Clone(c.view.Members), func(m membership.Member) bool { return m.ID == victim.id })}
	for _, n := range c.nodes {
		if c.view.Member(n.id) != nil {
			n.view = c.view
		}
	}
}

var (
	ada  = ident.GrainID{Type: "T", Key: "ada"}
	none directory.Token
)

func (n *node) expect(from directory.Token, want *node, wantDirect bool) *directory.Claim {
	n.t.Helper()
	claim := new(directory.Claim)
	if host, direct, err := n.Inherit(n.t.Context(), ada, claim, from); host != want.id || direct != wantDirect || err != nil {
		n.t.Errorf("%v got %v, %v, %v; want %v, %v", n.id, host, direct, err, want.id, wantDirect)
	}
	return claim
}

func (n *node) expectHost(want ident.SiloID) {
	n.t.Helper()
	if host, err := n.Lookup(n.t.Context(), ada); host != want || err != nil {
		n.t.Errorf("Lookup = %v, %v; want %v", host, err, want)
	}
}

func (n *node) flush() {
	n.t.Helper()
	if err := n.Flush(n.t.Context()); err != nil {
		n.t.Errorf("Flush: %v", err)
	}
}

func TestAnUnknownSiloIsNotDead(t *testing.T) {
	simulate(t, func(c *cluster) {
		old, newcomer := c.join(), c.join()
		newcomer.expect(none, newcomer, false)
		old.expect(none, newcomer, false)
		c.evict(newcomer)
		old.expectHost(ident.SiloID{})
		old.expect(none, old, false)
		if old.refreshes != 2 {
			c.t.Errorf("the view was read %d times, want once for the join and once for the death", old.refreshes)
		}
	})
}

func TestSuccessionSurvivesALostReply(t *testing.T) {
	simulate(t, func(c *cluster) {
		source, heir, other := c.join(), c.join(), c.join()
		claim := source.expect(none, source, false)
		token := source.Bequeath(ada, claim)
		other.expect(none, source, false)
		heir.store.ScriptData(sim.StoreFault{Kind: sim.RequestLost}, sim.StoreFault{Kind: sim.ReplyLost})
		heir.expect(token, heir, true)
		source.Unregister(ada, claim)
		source.flush()
		other.expect(token, heir, false)
	})
}

func TestALateSwapRevivesNoBequest(t *testing.T) {
	simulate(t, func(c *cluster) {
		source, heir, other := c.join(), c.join(), c.join()
		source.store.ScriptData(sim.StoreFault{Kind: sim.LandsLate, Delay: time.Minute})
		claim := source.expect(none, source, false)
		token := source.Bequeath(ada, claim)
		source.Unregister(ada, claim)
		source.flush()
		other.Unregister(ada, other.expect(none, other, false))
		time.Sleep(2 * time.Minute)
		heir.expect(token, source, false)
		source.expect(none, source, false)
	})
}

func TestLateRemovalsSpareANewerClaim(t *testing.T) {
	simulate(t, func(c *cluster) {
		n := c.join()
		claim := n.expect(none, n, false)
		n.store.ScriptData(sim.StoreFault{Kind: sim.LandsLate, Delay: time.Minute})
		n.Unregister(ada, claim)
		n.flush()
		n.expect(none, n, false)
		n.remove(removal{id: ada, token: 2, unsure: true})
		time.Sleep(2 * time.Minute)
		n.expectHost(n.id)
	})
}

func TestAFailedRegistrationNamesItsCauseAndIsUndone(t *testing.T) {
	simulate(t, func(c *cluster) {
		n, other := c.join(), c.join()
		n.store.ScriptData(sim.StoreFault{Kind: sim.ReplyLost, Delay: time.Second})
		time.AfterFunc(time.Millisecond, n.store.Cut)
		if _, err := n.Register(c.t.Context(), ada, new(directory.Claim)); !errors.Is(err, sim.ErrStoreFault) || !errors.Is(err, fault.ErrNotRun) {
			c.t.Errorf("Register returned %v", err)
		}
		other.expectHost(n.id)
		time.AfterFunc(time.Minute, n.store.Heal)
		n.flush()
		other.expectHost(ident.SiloID{})
	})
}

func TestCloseEndsWaits(t *testing.T) {
	simulate(t, func(c *cluster) {
		n := c.join()
		n.store.ScriptData(sim.StoreFault{Delay: time.Hour})
		time.AfterFunc(time.Second, n.Close)
		if _, err := n.Register(c.t.Context(), ada, new(directory.Claim)); !errors.Is(err, fault.ErrStopped) {
			c.t.Errorf("Register returned %v", err)
		}
	})
}

func TestAPanicBecomesAnError(t *testing.T) {
	simulate(t, func(c *cluster) {
		n := c.join()
		n.cfg.Directory = struct{ public.Directory }{}
		_, lookup := n.Lookup(c.t.Context(), ada)
		_, register := n.Register(c.t.Context(), ada, new(directory.Claim))
		if !errors.Is(lookup, fault.ErrPanic) || !errors.Is(register, fault.ErrPanic) {
			c.t.Errorf("Lookup returned %v, and Register %v", lookup, register)
		}
		n.flush()
	})
}

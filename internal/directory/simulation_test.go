package directory

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds TestSimulation runs")

// chaos is the seeded randomness of one simulation.
type chaos struct {
	*cluster
	randMu sync.Mutex
	rand   *rand.Rand
	heirs  sync.WaitGroup
}

func (c *chaos) below(n int) int {
	c.randMu.Lock()
	defer c.randMu.Unlock()
	return c.rand.IntN(n)
}

// delay is mostly short, and now and then up to a hundred times as long.
func (c *chaos) delay(usual time.Duration) time.Duration {
	if c.below(12) == 0 {
		usual *= 100
	}
	return time.Duration(c.below(int(usual)))
}

// carry delays, loses and duplicates requests and replies. A request outlives
// the sender's wait for it, and a reply may be accepted after it.
func (c *chaos) carry(m message) ([]byte, error) {
	late := m
	late.ctx = context.Background()
	switch c.below(30) {
	case 0:
		return nil, errNetwork
	case 1:
		<-m.ctx.Done()
		return nil, m.ctx.Err()
	case 2, 3:
		c.tasks.Go(func() { time.Sleep(c.delay(300 * time.Millisecond)); _, _ = late.deliver() })
		if c.below(2) == 0 {
			return nil, errNetwork
		}
	}
	time.Sleep(c.delay(10 * time.Millisecond))
	answer, err := m.deliver()
	time.Sleep(c.delay(20 * time.Millisecond))
	if c.below(30) == 0 {
		return nil, errNetwork
	}
	return answer, err
}

// work activates and deactivates a few contended grains until stop ends. The
// grains that are running then stay.
func (c *chaos) work(stop context.Context, n *node) {
	for stop.Err() == nil {
		time.Sleep(c.delay(20 * time.Millisecond))
		id := grain(c.below(24))
		ctx, cancel := context.WithTimeout(context.Background(), c.delay(time.Second))
		host, err := n.activate(ctx, id)
		cancel()
		switch {
		case errors.Is(err, fault.ErrStopped):
			return
		case err != nil && !errors.Is(err, errBusy) && !errors.Is(err, context.DeadlineExceeded):
			c.t.Errorf("Register returned %v", err)
		case host == n.self:
			c.live(stop, n, id)
		}
	}
}

// live lets a grain run for a while, and then ends or bequeaths it. Any number
// of heirs come, early or late, and race with the host's giving up or claiming anew.
func (c *chaos) live(stop context.Context, n *node, id ident.GrainID) {
	time.Sleep(c.delay(300 * time.Millisecond))
	if stop.Err() != nil {
		return
	}
	if c.below(2) == 0 {
		n.deactivate(id)
		return
	}
	b := n.bequeath(id)
	for range c.below(4) {
		c.heirs.Go(func() {
			time.Sleep(c.delay(50 * time.Millisecond))
			members := c.members()
			heir := members[c.below(len(members))]
			ctx, cancel := context.WithTimeout(context.Background(), c.delay(time.Second))
			defer cancel()
			if host, _, _ := heir.succeed(ctx, id, b); host == heir.self {
				c.live(stop, heir, id)
			}
		})
	}
	time.Sleep(c.delay(100 * time.Millisecond))
	if c.below(3) > 0 {
		n.deactivate(id)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.delay(time.Second))
	defer cancel()
	if host, _, _ := n.run(ctx, id, b.claim, nil); host == n.self {
		c.live(stop, n, id)
	}
}

// reshape makes one view, which each silo sees late or never.
func (c *chaos) reshape() (joined *node) {
	members := c.members()
	victim := members[c.below(len(members))]
	switch roll := c.below(5); {
	case len(members) < 3 || roll < 2 && len(members) < 7:
		joined = c.join()
	case roll < 3:
		c.drain(victim)
	case roll < 4:
		c.evict(victim)
	default:
		victim.stop()
		time.Sleep(c.delay(50 * time.Millisecond))
		c.evict(victim)
	}
	v := c.latest()
	for _, n := range c.members() {
		if c.below(6) > 0 {
			c.tasks.Go(func() { time.Sleep(c.delay(30 * time.Millisecond)); n.see(v) })
		}
	}
	return joined
}

// A seed fixes the faults drawn, but not the order of goroutines that run at
// one instant. Rerun one with -run 'TestSimulation/seed=N$' -count 100.
func TestSimulation(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulate(t, 3, func(cl *cluster) {
				c := &chaos{cluster: cl, rand: rand.New(rand.NewPCG(seed, 0))}
				c.populate(60, 0)
				c.route(c.carry)
				stop, cancel := context.WithCancel(c.t.Context())
				defer cancel()
				var workers sync.WaitGroup
				employ := func(n *node) {
					for range 5 {
						workers.Go(func() { c.work(stop, n) })
					}
				}
				for _, n := range c.members() {
					employ(n)
				}
				for range 14 {
					time.Sleep(time.Duration(c.below(1<<(1+c.below(12)))) * time.Millisecond)
					if n := c.reshape(); n != nil {
						employ(n)
					}
				}
				cancel()
				workers.Wait()
				c.heirs.Wait()
				c.audit()
				c.route(message.deliver)
				time.Sleep(time.Minute) // every late message arrives
				c.audit()
			})
		})
	}
}

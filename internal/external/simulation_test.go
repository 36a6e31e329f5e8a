package external

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/ident"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds TestSimulation runs")

// A history is one grain's activations on live silos. The cluster's lock guards it.
type history struct {
	id      ident.GrainID
	running *node
	runs    int
	// bequests has every token, with the number of the run that left it.
	bequests map[directory.Token]int
	latest   directory.Token
}

func (c *cluster) begin(h *history, n *node, from directory.Token, direct bool) (run int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.view.Member(n.id) == nil {
		return 0
	}
	if h.running != nil && c.view.Member(h.running.id) != nil {
		c.t.Errorf("%v runs on both %v and %v", h.id, h.running.id, n.id)
	}
	if direct && h.bequests[from] != h.runs {
		c.t.Errorf("%v inherited %v directly from run %d, after run %d", n.id, h.id, h.bequests[from], h.runs)
	}
	h.running = n
	h.runs++
	return h.runs
}

// work is one silo's slot for a grain. Evicted silos go on, as if unaware.
func (c *cluster) work(stop context.Context, n *node, h *history, r *rand.Rand) {
	upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
	var claim directory.Claim
	for stop.Err() == nil {
		var from directory.Token
		if r.IntN(2) == 0 {
			c.mu.Lock()
			from = h.latest
			c.mu.Unlock()
		}
		time.Sleep(upTo(200 * time.Millisecond))
		ctx, cancel := context.WithTimeout(context.Background(), upTo(time.Second))
		host, direct, _ := n.Inherit(ctx, h.id, &claim, from)
		cancel()
		if host == n.id {
			run := c.begin(h, n, from, direct)
			time.Sleep(upTo(200 * time.Millisecond))
			c.mu.Lock()
			if h.running == n {
				h.running = nil
			}
			if run > 0 { // an evicted silo has run no turn, and has no memory to leave
				h.latest = n.Bequeath(h.id, &claim)
				h.bequests[h.latest] = run
			}
			c.mu.Unlock()
		}
		if r.IntN(2) == 0 {
			n.Unregister(h.id, &claim)
		}
	}
}

func TestSimulation(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulate(t, func(c *cluster) {
				r := rand.New(rand.NewPCG(seed, 0))
				var grains []*history
				for i := range 3 {
					grains = append(grains, &history{id: ident.GrainID{Type: "T", Key: fmt.Sprint(i)}, bequests: map[directory.Token]int{}})
				}
				stop, cancel := context.WithCancel(c.t.Context())
				defer cancel()
				var workers sync.WaitGroup
				for i := range 8 {
					n := c.join()
					n.store.Shake(r.Uint64(), 0.3, time.Second)
					for _, h := range grains {
						own := rand.New(rand.NewPCG(r.Uint64(), 0))
						workers.Go(func() { c.work(stop, n, h, own) })
					}
					time.Sleep(2 * time.Second)
					if i > 1 && r.IntN(2) == 0 {
						c.evict(c.nodes[r.IntN(i)])
					}
				}
				cancel()
				workers.Wait()
				for _, h := range grains {
					if h.runs < 5 {
						c.t.Errorf("%v ran only %d times", h.id, h.runs)
					}
				}
			})
		})
	}
}

package directory

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/ident"
)

func (n *node) expectHeir(id ident.GrainID, b *bequest, want *node, wantDirect bool) {
	n.c.t.Helper()
	ctx, cancel := context.WithTimeout(n.c.t.Context(), time.Minute)
	defer cancel()
	if host, direct, err := n.succeed(ctx, id, b); host != want.self || direct != wantDirect || err != nil {
		n.c.t.Errorf("%v inherited %v and got %v, %v, %v; want %v, %v", n.self, id, host, direct, err, want.self, wantDirect)
	}
}

func TestOnlyOneHeirTakesABequest(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		source, heir, other := c.nodes[0], c.nodes[1], c.nodes[2]
		for _, owner := range c.nodes {
			id := c.grainAt(owner)
			source.expect(id, source)
			b := source.bequeath(id)
			other.expect(id, source)
			other.expectHeir(id, &bequest{}, source, false)
			heir.expectHeir(id, b, heir, true)
			source.deactivate(id)
			synctest.Wait()
			other.expectHeir(id, b, heir, false)
			heir.deactivate(id)
			heir.expectHeir(id, b, heir, false)
		}
		c.audit()
	})
}

func TestRegisteringAgainVoidsTheToken(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		source, heir, id := c.nodes[0], c.nodes[1], grain(0)
		source.expect(id, source)
		b := source.bequeath(id)
		if host, _, err := source.run(c.t.Context(), id, b.claim, nil); host != source.self {
			c.t.Errorf("registering again got %v, %v", host, err)
		}
		heir.expectHeir(id, b, source, false)
		c.audit()
	})
}

func TestInheritanceSurvivesALostReply(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		source, heir := c.nodes[0], c.nodes[1]
		id := c.grainAt(source)
		source.expect(id, source)
		var lost atomic.Bool
		c.route(func(m message) ([]byte, error) {
			answer, err := m.deliver()
			if !lost.Swap(true) {
				return nil, errNetwork
			}
			return answer, err
		})
		heir.expectHeir(id, source.bequeath(id), heir, true)
	})
}

func TestHandOffKeepsABequestAndRecoveryDropsIt(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		source, heir := c.nodes[0], c.nodes[1]
		id := c.grainOwned(members(0, 1), members(0, 1, 2), source.self, siloID(2))
		source.expect(id, source)
		b := source.bequeath(id)
		owner := c.join()
		c.spread()
		heir.expectHeir(id, b, heir, true)
		source.deactivate(id)

		b = heir.bequeath(id)
		c.evict(owner)
		c.spread()
		source.expectHeir(id, b, source, false)
	})
}

// A recovery has heard of the source's claim and has yet to scan the heir, which
// lags and still reaches the former owner.
func TestHeirDoesNotAskAFormerOwner(t *testing.T) {
	simulate(t, 4, func(c *cluster) {
		source, heir, former, next := c.nodes[0], c.nodes[1], c.nodes[2], c.nodes[3]
		id := c.grainOwned(members(0, 1, 2, 3), members(0, 1, 3), former.self, next.self)
		source.expect(id, source)
		release := c.hold(func(m message) bool { return m.to == heir })
		c.evict(former)
		c.spread(source, next)
		b := source.bequeath(id)
		done := make(chan struct{})
		go func() { defer close(done); heir.expectHeir(id, b, heir, true) }()
		synctest.Wait()
		release()
		<-done
		source.deactivate(id)
		c.audit()
	})
}

func TestRecoveryIgnoresClaimsOfOtherDirectories(t *testing.T) {
	var claim Claim
	claim.Hold(7)
	if _, confirmed := claim.inspect(); confirmed || claim.Held() != 7 {
		t.Errorf("the scan reported %v and left %d", confirmed, claim.Held())
	}
}

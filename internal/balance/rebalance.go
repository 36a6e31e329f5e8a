package balance

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/placement"
)

const (
	// A round lasts longer than a report, so each is decided on fresh figures.
	round = 2 * time.Second
	// busyWindow is how recently a grain must have been used to count.
	busyWindow = 10 * time.Second
	// mostMoves bounds the grains that leave a silo in one round, for each type.
	mostMoves = 200
)

// Rebalance evens out the busy grains of the given table until ctx ends. In each
// round the silo compares itself with two random peers, and sends the emptier one
// part of the difference. No silo coordinates, and traffic for each is constant.
func (b *Balancer) Rebalance(ctx context.Context, table *catalog.Table) {
	for delay := rand.N(round); pause.For(ctx, delay); {
		began := time.Now()
		busy := table.Busy(busyWindow)
		delay = max(round, 20*time.Since(began)) // a large table is walked less often
		b.noteBusy(table.Name, len(busy))

		peer, theirs := b.emptierPeer(table.Name, len(busy))
		// A third, not a half, since others may be sending to the same peer. A gap
		// within a tenth is not worth a move.
		gap := len(busy) - theirs
		if gap < 2 || gap*10 < len(busy) {
			continue
		}
		moves := min(max(gap/3, 1), mostMoves)
		rand.Shuffle(len(busy), func(i, j int) { busy[i], busy[j] = busy[j], busy[i] })
		const spacing = round / (2 * mostMoves)
		for _, slot := range busy[:min(4*moves, len(busy))] {
			if moves > 0 && ctx.Err() == nil && b.allowed(table, slot.ID(), peer) {
				slot.Evacuate(catalog.Wish{Silo: peer.ID})
				moves, delay = moves-1, delay-spacing
				time.Sleep(spacing)
			}
		}
	}
}

// allowed gives the type's strategy a veto, by asking it to choose between this
// silo and the peer.
func (b *Balancer) allowed(table *catalog.Table, id ident.GrainID, peer placement.Silo) bool {
	if table.Placement == nil {
		return true
	}
	chosen, err := choose(table.Placement, id, []placement.Silo{b.candidate(b.Members.View().Member(b.Self)), peer}) // every view that a silo sees has it
	return err == nil && chosen == peer.ID
}

func (b *Balancer) noteBusy(grainType string, count int) {
	b.gauges.mu.Lock()
	defer b.gauges.mu.Unlock()
	if b.gauges.busy == nil {
		b.gauges.busy = map[string]int{}
	}
	b.gauges.busy[grainType] = count
}

// emptierPeer returns a peer with fewer busy grains than mine, or else mine.
func (b *Balancer) emptierPeer(grainType string, mine int) (peer placement.Silo, fewest int) {
	fewest = mine
	// A grain sent to a build that lacks a method would only be called back.
	view := b.Members.View()
	peers := slices.DeleteFunc(b.candidates(grainType, "", true), func(s placement.Silo) bool {
		self, peer := view.Member(b.Self), view.Member(s.ID)
		return self == nil || peer == nil || slices.ContainsFunc(self.Types[grainType], func(method string) bool { return !peer.Hosts(grainType, method) })
	})
	for _, i := range rand.Perm(len(peers))[:min(len(peers), 2, mine)] {
		// One that is silent, or does not rebalance this type, gives no count.
		if theirs, ok := b.report(peers[i].ID).Busy[grainType]; ok && theirs < fewest {
			peer, fewest = peers[i], theirs
		}
	}
	return peer, fewest
}

package balance

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/granary/granary/internal/catalog"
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
	for pause := rand.N(round); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		busy := table.Busy(busyWindow)
		pause = max(round, 20*time.Since(began)) // a large table is walked less often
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
		b.noteBusy(table.Name, len(busy)-moves)
		for _, slot := range busy[:moves] {
			slot.Evacuate(catalog.Wish{Silo: peer.ID})
			if pause -= round / (2 * mostMoves); ctx.Err() == nil {
				time.Sleep(round / (2 * mostMoves))
			}
		}
	}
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
	peers := b.candidates(grainType, "", true)
	for _, i := range rand.Perm(len(peers))[:min(len(peers), 2, mine)] {
		// One that is silent, or does not rebalance this type, gives no count.
		if theirs, ok := b.report(peers[i].ID).Busy[grainType]; ok && theirs < fewest {
			peer, fewest = peers[i], theirs
		}
	}
	return peer, fewest
}

package collections

import (
	"context"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/bloom"
	"github.com/granary/granary/internal/persist"
)

const (
	// bloomCacheBytes bounds the pages that one filter keeps, each counted with
	// bloomPageOverhead.
	bloomCacheBytes   = 32 << 20
	bloomPageOverhead = 64
	// bloomWindowPages bounds the further pages that one search holds.
	bloomWindowPages = 1024
)

// sealedSegments searches a filter's full segments, which never change.
//
// Half the bits of a full segment are clear, so an absent key is ruled out after
// two on average, and only the pages that hold those are read. The first pages
// read stay in memory, and none is evicted: every search goes round all the
// segments, so a page that made room would be wanted again before the newcomer.
type sealedSegments struct {
	journal *persist.Journal
	keys    bloomKeys
	shape   bloom.Shape
	cache   map[bloomPage][]byte
	room    int
}

type bloomPage struct{ segment, number int32 }

// absent deletes the digests that one of the first count segments has.
func (s *sealedSegments) absent(ctx context.Context, count int, digests []bloom.Digest) ([]bloom.Digest, error) {
	step := bloomWindowPages / (s.shape.Bits/8/bloomPageBytes + 1)
	for first := 0; first < count && len(digests) > 0; first += step {
		// A page that is wanted and not yet read is nil here.
		window := map[bloomPage][]byte{}
		for {
			var wanted []bloomPage
			digests = slices.DeleteFunc(digests, func(d bloom.Digest) bool {
				for segment := first; segment < min(first+step, count); segment++ {
					if s.has(segment, d, window, &wanted) {
						return true
					}
				}
				return false
			})
			if len(wanted) == 0 {
				break
			}
			if err := s.read(ctx, wanted, window); err != nil {
				return nil, err
			}
		}
	}
	return digests, nil
}

// has reports whether a segment is known to have d. If the answer lies in a page
// that is not at hand, it asks for that page.
func (s *sealedSegments) has(segment int, d bloom.Digest, window map[bloomPage][]byte, wanted *[]bloomPage) bool {
	for i := range s.shape.Hashes {
		bit := s.shape.Bit(d, i)
		id := bloomPage{int32(segment), int32(bit / 8 / bloomPageBytes)}
		page, known := s.cache[id]
		if !known {
			page, known = window[id]
		}
		if !known {
			window[id], *wanted = nil, append(*wanted, id)
		}
		if page == nil || page[bit/8%bloomPageBytes]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

func (s *sealedSegments) read(ctx context.Context, pages []bloomPage, window map[bloomPage][]byte) error {
	keys := make([]string, len(pages))
	for i, id := range pages {
		keys[i] = s.keys.page(int(id.segment), int(id.number))
	}
	records, err := s.journal.Get(ctx, keys...)
	if err != nil {
		return err
	}
	if s.cache == nil {
		s.cache = map[bloomPage][]byte{}
	}
	for i, id := range pages {
		page := records[i].Value
		if want := min(bloomPageBytes, s.shape.Bits/8-int(id.number)*bloomPageBytes); len(page) != want {
			return fmt.Errorf("%w: page %d of segment %d has %d bytes, not %d", errBloomDamaged, id.number, id.segment, len(page), want)
		}
		window[id] = page
		if cost := len(page) + bloomPageOverhead; cost <= s.room {
			s.cache[id], s.room = page, s.room-cost
		}
	}
	return nil
}

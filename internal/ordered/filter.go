package ordered

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/granary/granary/internal/bloom"
)

const (
	// maxSegments bounds a filter at 24 MiB. The last segment takes every id past
	// 16 million, and slowly loses its use.
	maxSegments = 33
	// saveEvery bounds the entries that a new activation reads to catch up.
	saveEvery = 8192
)

// segmentShapes grow, so that a small list has a small filter and a large one has
// few segments to search. The last repeats. A false positive only costs a look-up,
// so 12 bits for a key are enough.
var segmentShapes = [...]bloom.Shape{
	{Capacity: 1 << 14, Bits: 12 << 14, Hashes: 8},
	{Capacity: 1 << 17, Bits: 12 << 17, Hashes: 8},
	{Capacity: 1 << 19, Bits: 12 << 19, Hashes: 8},
}

// A filter knows of most absent keys that they are absent.
//
// It never lacks a key of the list. Each segment covers a range of ids, and a key
// enters it before its entry is committed. A stored segment says below which id it
// is complete, and loading adds the entries from there on. So a crash loses nothing,
// and a segment that is missing or damaged is simply built again.
type filter struct {
	first    uint64
	segments []*segment
}

type segment struct {
	*bloom.Segment
	from, before uint64 // its ids
	saved        uint64 // the stored copy has every key below this id
}

// grow adds an empty segment.
func (f *filter) grow() (*segment, bloom.Shape) {
	n, from := len(f.segments), f.first
	if n > 0 {
		from = f.segments[n-1].before
	}
	shape := segmentShapes[min(n, len(segmentShapes)-1)]
	s := &segment{Segment: shape.NewSegment(), from: from, before: from + uint64(shape.Capacity), saved: from}
	if n == maxSegments-1 {
		s.before = math.MaxUint64
	}
	f.segments = append(f.segments, s)
	return s, shape
}

// covers reports whether the filter has a segment for id.
func (f *filter) covers(id uint64) bool {
	return len(f.segments) > 0 && id < f.segments[len(f.segments)-1].before
}

func (l *List) loadFilter(ctx context.Context) (*filter, error) {
	f := &filter{first: l.header.first}
	for next := l.header.next; next > f.first && !f.covers(next-1); {
		records, err := l.activation.Journal().Get(ctx, l.era.segment(len(f.segments)))
		if err != nil {
			return nil, err
		}
		s, shape := f.grow()
		if payload, err := unseal(records[0].Value, idBytes); err == nil {
			if bits, err := shape.Load(payload[idBytes:]); err == nil {
				s.Segment, s.saved = bits, binary.BigEndian.Uint64(payload)
			}
		}
		err = l.era.walk(ctx, l.activation.Journal(), Span{From: s.saved, Before: min(s.before, next)}, saveEvery/2, func(_ uint64, key []byte) bool {
			s.Add(bloom.Hash(key))
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

// add records the key of the newest entry.
func (f *filter) add(key string, id uint64) {
	if !f.covers(id) {
		f.grow()
	}
	f.segments[len(f.segments)-1].Add(bloom.Hash([]byte(key)))
}

func (f *filter) mayHold(key string) bool {
	digest := bloom.Hash([]byte(key))
	return slices.ContainsFunc(f.segments, func(s *segment) bool { return s.Has(digest) })
}

// checkpoint returns the number and record of one segment whose stored copy has
// fallen behind the id next, or a nil record. The caller must commit it.
func (f *filter) checkpoint(next uint64) (int, []byte) {
	for n, s := range f.segments {
		end := min(s.before, next)
		if end >= s.saved+saveEvery || end == s.before && s.saved < end {
			s.saved = end
			return n, seal(append(binary.BigEndian.AppendUint64(nil, end), s.Bytes()...))
		}
	}
	return 0, nil
}

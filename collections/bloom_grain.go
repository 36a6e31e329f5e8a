package collections

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bloom"
	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/groupcommit"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/store"
)

//granary:grain name=granary:BloomFilter
type bloomKeeper interface {
	// Add returns a refusal encoded, as [list.Change] does.
	//
	//granary:idempotent
	Add(ctx context.Context, spec bloomSpec, digests []byte) (refusal []byte, err error)
	//granary:idempotent
	MayContain(ctx context.Context, spec bloomSpec, digest []byte) (bool, error)
	Clear(ctx context.Context) error
}

func bloomGrain() granary.GrainType { return hostBloomKeeper(newBloomKeeper, granary.Reentrant()) }

// bloomLogRecords is the longest log. Its deletion, with the pages of the largest
// segment, fits one batch.
const bloomLogRecords = 512

// A bloomActivation serves one filter.
//
// It keeps the open segment in memory. A commit appends the new keys' digests to
// a log; only when the log is long or the segment full are the bits written, in
// the commit that deletes the log. Every commit also replaces the head, on
// condition of its version, and the head alone says which records count. So after
// any crash the pages and the log that it names hold every acknowledged key.
//
// Memory runs ahead of the store by the pending digests. No call that may have
// relied on one returns before it is committed, and a failed commit discards the
// activation. Requests interleave only in settle.
type bloomActivation struct {
	activation *catalog.Activation
	keys       bloomKeys
	// state is nil until it is loaded, and again after Clear.
	state *bloomState
	queue groupcommit.Queue[error]
}

type bloomState struct {
	head    bloomHead
	version store.Version
	// open is nil if the filter is not stored.
	open    *bloom.Segment
	sealed  *sealedSegments
	pending []byte
	// logged is the size of the log's digests.
	logged int
}

func newBloomKeeper(g *granary.Grain, name string) bloomKeeper {
	a := router.OriginOf(g).Activation()
	return &bloomActivation{activation: a, keys: newBloomKeys(a.Journal(), name)}
}

func (b *bloomActivation) Add(ctx context.Context, spec bloomSpec, digests []byte) ([]byte, error) {
	absent, err := b.absent(ctx, spec, digests)
	if err != nil {
		return fault.Append(nil, err, true), nil
	}
	return nil, b.add(ctx, spec, absent)
}

func (b *bloomActivation) add(ctx context.Context, spec bloomSpec, absent []bloom.Digest) error {
	s := b.state
	if s.open == nil && len(absent) > 0 {
		shape, err := spec.shape()
		if err != nil {
			return b.named(err)
		}
		s.begin(b, bloomHead{kind: spec.Kind, shape: shape})
	}
	// The key may be in this call twice, on both sides of a segment's end.
	var filled []*bloom.Segment
	for _, d := range absent {
		if s.open.Has(d) || slices.ContainsFunc(filled, func(f *bloom.Segment) bool { return f.Has(d) }) {
			continue
		}
		s.open.Add(d)
		s.pending = appendDigest(s.pending, d)
		if s.head.count++; s.head.count == s.head.shape.Capacity {
			filled = append(filled, s.open)
			if err := b.commit(); err != nil {
				return err
			}
		}
	}
	return b.settle(ctx)
}

func (b *bloomActivation) MayContain(ctx context.Context, spec bloomSpec, digest []byte) (bool, error) {
	absent, err := b.absent(ctx, spec, digest)
	if err != nil || len(absent) > 0 {
		return false, err
	}
	return true, b.settle(ctx)
}

// Clear deletes the head first, since it sorts first.
func (b *bloomActivation) Clear(ctx context.Context) error {
	if err := b.commit(); err != nil {
		return err
	}
	b.state = nil
	for {
		records, err := b.activation.Journal().Scan(ctx, store.Prefix(string(b.keys), bloomLogRecords))
		if err != nil || len(records) == 0 {
			return b.named(err)
		}
		batch := make(store.Batch, len(records))
		for i, r := range records {
			batch[i] = store.Op{Kind: store.Delete, Key: r.Key, If: r.Version}
		}
		if err := b.activation.Apply("filter", batch); err != nil {
			return err
		}
	}
}

// absent loads the filter, and returns the digests that no segment has.
func (b *bloomActivation) absent(ctx context.Context, spec bloomSpec, encoded []byte) ([]bloom.Digest, error) {
	digests, err := parseDigests(encoded)
	if err == nil && b.state == nil {
		b.state, err = b.load(ctx)
	}
	if err != nil || b.state.open == nil {
		return digests, b.named(err)
	}
	s := b.state
	if stored := s.head.spec(); stored != spec {
		err := fmt.Errorf("it is stored with %v, but was opened with %v; use the stored ones, or Clear it", stored, spec)
		if stored.Kind != spec.Kind {
			err = fmt.Errorf("%w: %w", ErrWrongType, err)
		}
		return nil, b.named(err)
	}
	digests, err = s.sealed.absent(ctx, s.head.sealed, slices.DeleteFunc(digests, s.open.Has))
	return digests, b.named(err)
}

// settle returns once the digests that are pending now are committed.
func (b *bloomActivation) settle(ctx context.Context) error {
	if len(b.state.pending) == 0 {
		return nil
	}
	var outcome error
	withdrawn := b.queue.Do(ctx, &outcome, func(waiting []*error) int {
		err := b.commit()
		for _, outcome := range waiting {
			*outcome = err
		}
		return len(waiting)
	})
	return cmp.Or(withdrawn, outcome)
}

// commit stores the pending digests, and starts a new segment after a full one.
func (b *bloomActivation) commit() error {
	s := b.state
	if s == nil || len(s.pending) == 0 {
		return nil
	}
	head, logged := s.head, s.logged+len(s.pending)
	full := head.count == head.shape.Capacity
	batch := store.Batch{{}} // the head comes first
	put := func(key string, value []byte) {
		batch = append(batch, store.Op{Kind: store.Put, Key: key, If: store.Any, Value: value, Version: store.NewVersion()})
	}
	if full || head.logs == bloomLogRecords || logged > max(head.shape.Bits/8, bloomLogRecords*digestBytes) {
		for i, page := range slices.Collect(slices.Chunk(s.open.Bytes(), bloomPageBytes)) {
			put(b.keys.page(head.sealed, i), page)
		}
		for i := range head.logs {
			batch = append(batch, store.Op{Kind: store.Delete, Key: b.keys.log(i), If: store.Any})
		}
		head.paged, head.logs, logged = true, 0, 0
	} else {
		put(b.keys.log(head.logs), s.pending)
		head.logs++
	}
	if full {
		head.sealed, head.count, head.paged = head.sealed+1, 0, false
	}
	version := store.NewVersion()
	batch[0] = store.Op{Kind: store.Put, Key: b.keys.head(), If: s.version, Value: head.encode(), Version: version}
	if err := b.activation.Apply("filter", batch); err != nil {
		return err
	}
	s.head, s.version, s.logged, s.pending = head, version, logged, nil
	if full {
		s.open = head.shape.NewSegment()
	}
	return nil
}

// begin gives the state a head, with an empty open segment.
func (s *bloomState) begin(b *bloomActivation, head bloomHead) {
	s.head, s.open = head, head.shape.NewSegment()
	s.sealed = &sealedSegments{journal: b.activation.Journal(), keys: b.keys, shape: head.shape, room: bloomCacheBytes}
}

// load reads the head, and rebuilds the open segment from its pages and the log.
func (b *bloomActivation) load(ctx context.Context) (*bloomState, error) {
	journal := b.activation.Journal()
	records, err := journal.Get(ctx, b.keys.head())
	if err != nil {
		return nil, err
	}
	s := &bloomState{version: records[0].Version}
	if s.version == store.Absent {
		return s, nil
	}
	head, err := parseBloomHead(records[0].Value)
	if err != nil {
		return nil, err
	}
	s.begin(b, head)
	var pages, logs []string
	for i := 0; head.paged && i*bloomPageBytes < head.shape.Bits/8; i++ {
		pages = append(pages, b.keys.page(head.sealed, i))
	}
	for i := range head.logs {
		logs = append(logs, b.keys.log(i))
	}
	if head.paged {
		bits, err := readJoined(ctx, journal, pages)
		if err != nil {
			return nil, err
		}
		if s.open, err = head.shape.Load(bits); err != nil {
			return nil, fmt.Errorf("%w: %w", errBloomDamaged, err)
		}
	}
	log, err := readJoined(ctx, journal, logs)
	if err != nil {
		return nil, err
	}
	digests, err := parseDigests(log)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBloomDamaged, err)
	}
	for _, d := range digests {
		s.open.Add(d)
	}
	s.logged = len(log)
	return s, nil
}

// named says which filter an error, if there is one, is about.
func (b *bloomActivation) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("collections: Bloom filter %s: %w", ident.Printable(b.activation.ID().Key), err)
}

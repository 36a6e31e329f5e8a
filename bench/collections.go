package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
)

// An operation is the call of a row that measures a collection or an index.
type operation struct {
	on   *structure
	call func(*subject, context.Context, *caller) error
	// grows says that each call leaves one more entry.
	grows bool
	// whole says that each call deals with every entry, and the figure is for one.
	whole bool
}

// A structure is a kind of collection, or an index.
type structure struct {
	name string
	// volatile says that its entries end with the process.
	volatile bool
	// fill, if set, stores the subject's entries.
	fill  func(*subject, context.Context) error
	count func(*subject, context.Context) (int64, error)
}

var (
	bigDirectory = &structure{
		name:  "directory",
		fill:  func(s *subject, ctx context.Context) error { return errorOf(s.directory.AddAll(ctx, s.keys()...)) },
		count: func(s *subject, ctx context.Context) (int64, error) { return s.directory.Len(ctx) },
	}
	collection = &structure{
		name:  "collection",
		fill:  func(s *subject, ctx context.Context) error { return errorOf(s.collection.AddAll(ctx, s.keys()...)) },
		count: func(s *subject, ctx context.Context) (int64, error) { return s.collection.Len(ctx) },
	}
	index = &structure{name: "index", fill: (*subject).fillIndex}
)

// A subject is what a row's operation works on.
type subject struct {
	silo       *granary.Silo
	directory  *collections.BigDirectory[string]
	collection *collections.Collection[string]
	entries    int
	seed       uint64
	storeURL   string
	// cursor is where the next page starts.
	cursor string
}

// startOperation fills the structure, unless an earlier row has left it in s.dir.
func startOperation(s setup, silo *granary.Silo, stop func() error) (*node, error) {
	ctx, op := context.Background(), s.operation
	url, err := s.storeURL()
	if err != nil {
		return nil, err
	}
	on := &subject{
		silo: silo, entries: s.entries, seed: s.seed, storeURL: url,
		directory:  collections.NewBigDirectory[string](silo, "directory"),
		collection: collections.NewCollection[string](silo, "collection"),
	}
	filled := filepath.Join(s.dir, "filled")
	if _, err := os.Stat(filled); op.on.fill != nil && (err != nil || op.on.volatile) {
		if err := op.on.fill(on, ctx); err != nil {
			return nil, fmt.Errorf("filling the %s: %w", op.on.name, err)
		}
		if err := os.WriteFile(filled, nil, 0o600); err != nil {
			return nil, err
		}
	}
	call := func(ctx context.Context, from *caller, _ string) (reply, error) {
		return reply{number: 1}, op.call(on, ctx, from)
	}
	audit := func(calls int64) (err error) {
		if op.on.volatile {
			return nil
		}
		defer func() { err = errors.Join(err, stop()) }()
		if op.on.count == nil {
			return nil
		}
		want := int64(on.entries)
		if op.grows {
			want += calls
		}
		got, err := op.on.count(on, ctx)
		if err == nil && got != want {
			err = fmt.Errorf("the %s has %d entries, not %d", op.on.name, got, want)
		}
		return err
	}
	return &node{call: call, audit: audit}, nil
}

func (s *subject) keys() []string { return (&row{grains: s.entries}).keys() }

func (s *subject) someKey() string { return key(rand.N(s.entries)) }

// newKey returns a key that was never added, and that sorts anywhere among the others.
func (s *subject) newKey() string {
	return key(rand.N(max(s.entries, 1000))) + "." + strconv.FormatUint(rand.Uint64(), 36)
}

// untimed runs fn outside the figure, to put a structure back to its size.
func (c *caller) untimed(fn func() error) error {
	start := time.Now()
	defer func() { c.excused += time.Since(start) }()
	return fn()
}

func errorOf[T any](_ T, err error) error { return err }

func expectTrue(ok bool, err error) error {
	if err == nil && !ok {
		return errors.New("the answer is wrong")
	}
	return err
}

func (s *subject) growDirectory(ctx context.Context, _ *caller) error {
	return expectTrue(s.directory.Add(ctx, s.newKey()))
}

func (s *subject) growCollection(ctx context.Context, _ *caller) error {
	return errorOf(s.collection.Add(ctx, s.newKey()))
}

func (s *subject) addToDirectory(ctx context.Context, from *caller) error {
	k := s.newKey()
	if err := expectTrue(s.directory.Add(ctx, k)); err != nil {
		return err
	}
	return from.untimed(func() error { return expectTrue(s.directory.Remove(ctx, k)) })
}

func (s *subject) removeFromDirectory(ctx context.Context, from *caller) error {
	k := s.someKey()
	if err := expectTrue(s.directory.Remove(ctx, k)); err != nil {
		return err
	}
	return from.untimed(func() error { return expectTrue(s.directory.Add(ctx, k)) })
}

func (s *subject) findInDirectory(ctx context.Context, _ *caller) error {
	return expectTrue(s.directory.Contains(ctx, s.someKey()))
}

const pageLimit = 100

func (s *subject) pageDirectory(ctx context.Context, _ *caller) error {
	page, err := s.directory.Keys(ctx, s.cursor, pageLimit)
	s.cursor = page.Next
	return expectTrue(len(page.Content) == pageLimit, err)
}

func (s *subject) addToCollection(ctx context.Context, from *caller) error {
	id, err := s.collection.Add(ctx, s.newKey())
	if err != nil {
		return err
	}
	return from.untimed(func() error { return expectTrue(s.collection.Remove(ctx, id)) })
}

func (s *subject) removeFromCollection(ctx context.Context, from *caller) error {
	k := s.someKey()
	if err := expectTrue(s.collection.RemoveValue(ctx, k)); err != nil {
		return err
	}
	return from.untimed(func() error { return errorOf(s.collection.Add(ctx, k)) })
}

func (s *subject) pageCollection(ctx context.Context, _ *caller) error {
	page, err := s.collection.Page(ctx, collections.Latest, s.cursor, pageLimit)
	s.cursor = page.Next
	return expectTrue(len(page.Content) == pageLimit, err)
}

//granary:grain key=int64
type entry interface {
	// Store saves the grain's key as its state, and deactivates it.
	Store(ctx context.Context) error
}

type entryGrain struct {
	grain *granary.Grain
	key   int64
	state *granary.State[int64]
}

func newEntry(g *granary.Grain, key int64) entry {
	return &entryGrain{g, key, granary.NewState[int64](g, "entry")}
}

func (e *entryGrain) Store(ctx context.Context) error {
	e.grain.Deactivate()
	e.state.Value = e.key
	return e.state.Write(ctx)
}

// valuesPerGrain lets the index be filled in bulk. It divides every size.
const valuesPerGrain = pageLimit

var entriesByValue = granary.NewMultiIndex[entryRef]("entry", "value", func(n *int64) []int64 {
	values := make([]int64, valuesPerGrain)
	for i := range values {
		values[i] = *n*valuesPerGrain + int64(i)
	}
	return values
})

func (s *subject) fillIndex(ctx context.Context) error {
	return forEach(s.entries/valuesPerGrain, 32, func(n int) error { return getEntry(s.silo, int64(n)).Store(ctx) })
}

// forEach shares the numbers below n among some goroutines.
func forEach(n, goroutines int, fn func(int) error) error {
	var group errgroup.Group
	for first := range goroutines {
		group.Go(func() (err error) {
			for i := first; i < n && err == nil; i += goroutines {
				err = fn(i)
			}
			return err
		})
	}
	return group.Wait()
}

func (s *subject) findInIndex(ctx context.Context, _ *caller) error {
	n := int64(rand.N(s.entries))
	page, err := entriesByValue.Equal(ctx, s.silo, n, "", pageLimit)
	return expectTrue(len(page.Content) == 1 && page.Content[0].Key() == n/valuesPerGrain, err)
}

package acceptance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
)

type node struct {
	Next  *node
	Items []int
}

// A moody value can be encoded only while it is calm.
type moody struct{ calm bool }

func (m moody) MarshalText() ([]byte, error) {
	if !m.calm {
		return nil, errors.New("not in the mood")
	}
	return []byte("calm"), nil
}

func (m *moody) UnmarshalText([]byte) error {
	m.calm = true
	return nil
}

//granary:grain
type Shelf interface {
	// Swap keeps its argument, and returns the one before and its own copy.
	Swap(ctx context.Context, next *node) (before, kept *node, err error)
	Mood(ctx context.Context, calm bool) (moody, error)
	Sum(ctx context.Context, numbers ...int) (int, error)
	Measure(ctx context.Context, text string) (int, error)
	Share(ctx context.Context, table granary.Immutable[[]int]) (granary.Immutable[[]int], error)
	Link(ctx context.Context, to PuppetRef) (before PuppetRef, err error)
	Fail(ctx context.Context) (int, error)
}

type shelf struct {
	kept *node
	link *granary.State[PuppetRef]
}

func newShelf(g *granary.Grain, _ string) Shelf {
	return &shelf{link: granary.NewState[PuppetRef](g, "link")}
}

func (s *shelf) Swap(_ context.Context, next *node) (before, kept *node, err error) {
	before, s.kept = s.kept, next
	return before, s.kept, nil
}

func (s *shelf) Mood(_ context.Context, calm bool) (moody, error)    { return moody{calm}, nil }
func (s *shelf) Measure(_ context.Context, text string) (int, error) { return len(text), nil }
func (s *shelf) Fail(context.Context) (int, error)                   { return 7, ErrEmpty }

func (s *shelf) Sum(_ context.Context, numbers ...int) (sum int, _ error) {
	for _, n := range numbers {
		sum += n
	}
	return sum, nil
}

func (s *shelf) Share(_ context.Context, table granary.Immutable[[]int]) (granary.Immutable[[]int], error) {
	return table, nil
}

func (s *shelf) Link(ctx context.Context, to PuppetRef) (PuppetRef, error) {
	before := s.link.Value
	s.link.Value = to
	return before, errors.Join(to.Do(ctx, nothing), s.link.Write(ctx))
}

var withShelf = setUp{more: []granary.GrainType{HostShelf(newShelf, granary.IdleTimeout(time.Minute))}}

func TestCallerAndCalleeShareNoMemory(t *testing.T) {
	everyWay(t, withShelf, func(t *testing.T, w *world) {
		ref, mine := GetShelf(w.caller, "s"), &node{Items: []int{1}}
		_, kept, err := ref.Swap(t.Context(), mine)
		check(t, err)
		mine.Items[0], kept.Items[0] = 2, 3
		before, _, err := ref.Swap(t.Context(), nil)
		check(t, err)
		wantEqual(t, "the grain's own copy", before.Items[0], 1)
	})
}

func TestImmutableIsSharedLocally(t *testing.T) {
	local.run(t, withShelf, func(t *testing.T, w *world) {
		table := []int{1}
		got, err := GetShelf(w.caller, "s").Share(t.Context(), granary.Immutable[[]int]{Value: table})
		check(t, err)
		wantEqual(t, "address", &got.Value[0], &table[0])
	})
}

func TestVariadicAndResultsBesideAnError(t *testing.T) {
	everyWay(t, withShelf, func(t *testing.T, w *world) {
		sum, err := GetShelf(w.caller, "s").Sum(t.Context(), 1, 2, 3)
		check(t, err)
		wantEqual(t, "sum", sum, 6)
		n, err := GetShelf(w.caller, "s").Fail(t.Context())
		wantError(t, err, ErrEmpty)
		wantEqual(t, "the result beside an error", n, 0)
	})
}

func TestReferencesTravelAndAreStored(t *testing.T) {
	everyWay(t, withShelf, func(t *testing.T, w *world) {
		ref := GetShelf(w.caller, "s")
		before, err := ref.Link(t.Context(), w.puppet("first"))
		check(t, err)
		wantEqual(t, "unset reference", before.IsZero(), true)
		wantError(t, before.Do(t.Context(), nothing), granary.ErrNotRun, "reference is zero")

		time.Sleep(2 * time.Minute) // the shelf is collected, and loads its link again
		before, err = ref.Link(t.Context(), w.puppet("second"))
		check(t, err, before.Do(t.Context(), w.s(func(_ context.Context, p *puppet) error { return w.note(p.key) })))
		wantEqual(t, "ID", before.ID(), w.puppet("first").ID())
		w.wantEvents(t, "first")
	})
}

func TestValuesThatCannotBeCarried(t *testing.T) {
	cycle := new(node)
	cycle.Next = cycle
	var deep *node
	for range 30_000 {
		deep = &node{Next: deep}
	}
	everyWay(t, withShelf, func(t *testing.T, w *world) {
		ref, ctx := GetShelf(w.caller, "s"), t.Context()
		_, _, err := ref.Swap(ctx, cycle)
		wantError(t, err, granary.ErrNotRun, "cycle")
		_, _, err = ref.Swap(ctx, deep)
		wantError(t, err, granary.ErrNotRun, "25000")
		_, err = ref.Measure(ctx, strings.Repeat("x", 17<<20))
		wantError(t, err, granary.ErrNotRun, "limit")
		_, err = ref.Mood(ctx, false)
		wantError(t, err, granary.ErrUnknownOutcome, "not in the mood")

		n, err := ref.Measure(ctx, strings.Repeat("x", 4<<20))
		check(t, err)
		wantEqual(t, "length", n, 4<<20)
		before, _, err := ref.Swap(ctx, nil)
		check(t, err)
		wantEqual(t, "what the refused calls left", before, nil)
	})
}

// ErrEmpty needs no registration, being of the grains' own package.
var ErrEmpty = errors.New("the shelf is empty")

// A LimitError needs none either.
type LimitError struct{ Limits []int }

func (e *LimitError) Error() string { return fmt.Sprint("over ", e.Limits) }

type channelError struct{ c chan int }

func (e channelError) Error() string { return fmt.Sprint("a channel of ", cap(e.c)) }

var errForeign = errors.New("registered by hand")

func TestErrorsKeepTheirIdentity(t *testing.T) {
	stranger := errors.New("not registered")
	granary.RegisterError("acceptance.errForeign", errForeign)
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		failWith := func(err error) error {
			return w.puppet("p").Do(t.Context(), w.s(func(context.Context, *puppet) error { return err }))
		}
		wantError(t, failWith(fmt.Errorf("restock: %w", ErrEmpty)), ErrEmpty, "restock: the shelf is empty")
		wantError(t, failWith(errors.Join(errForeign, io.EOF)), errForeign, io.EOF)
		wantError(t, failWith(channelError{make(chan int, 3)}), "a channel of 3")
		wantEqual(t, "an unregistered error matches", errors.Is(failWith(stranger), stranger), false)

		original := &LimitError{Limits: []int{5}}
		got, ok := errors.AsType[*LimitError](failWith(fmt.Errorf("wrapped: %w", original)))
		if !ok || got.Limits[0] != 5 || &got.Limits[0] == &original.Limits[0] {
			t.Fatalf("got %v, want a copy of %v", got, original)
		}
	})
}

func TestNotRunSpeaksOnlyOfTheCallJustMade(t *testing.T) {
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		err := w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
			err := p.other("p").Do(ctx, nothing)
			_ = w.note(fmt.Sprint(errors.Is(err, granary.ErrNotRun)))
			return err
		}))
		wantError(t, err, granary.ErrDeadlock)
		w.wantEvents(t, "true")
	})
}

type badge [16]byte

//granary:grain key=int64
type Numbered interface {
	Echo(ctx context.Context) (int64, error)
}

//granary:grain key=badge
type Badged interface {
	Echo(ctx context.Context) (badge, error)
}

//granary:grain key=granary.Compound[int64]
type Regional interface {
	Echo(ctx context.Context) (granary.Compound[int64], error)
}

//granary:grain key=granary.Compound[granary.UUID]
type Tenanted interface {
	Echo(ctx context.Context) (granary.Compound[granary.UUID], error)
}

type echo[K granary.Key] struct{ key K }

func (e echo[K]) Echo(context.Context) (K, error) { return e.key, nil }

func checkKeys[K granary.Key, R interface {
	Key() K
	Echo(context.Context) (K, error)
}](t *testing.T, w *world, get func(granary.Caller, K) R, keys ...K) {
	t.Helper()
	for _, key := range keys {
		got, err := get(w.caller, key).Echo(t.Context())
		check(t, err)
		wantEqual(t, "the key that the grain got", got, key)
		wantEqual(t, "the reference's key", get(w.caller, key).Key(), key)
	}
}

func TestEveryKindOfKey(t *testing.T) {
	type regional = granary.Compound[int64]
	type tenanted = granary.Compound[granary.UUID]
	everyWay(t, setUp{more: []granary.GrainType{
		HostNumbered(func(_ *granary.Grain, k int64) Numbered { return echo[int64]{k} }),
		HostBadged(func(_ *granary.Grain, k badge) Badged { return echo[badge]{k} }),
		HostRegional(func(_ *granary.Grain, k regional) Regional { return echo[regional]{k} }),
		HostTenanted(func(_ *granary.Grain, k tenanted) Tenanted { return echo[tenanted]{k} }),
	}}, func(t *testing.T, w *world) {
		longest := strings.Repeat("+", 1024)
		checkKeys(t, w, GetNumbered, 0, -1, math.MinInt64, math.MaxInt64)
		checkKeys(t, w, GetBadged, badge{}, badge{0xff, 15: 1})
		checkKeys(t, w, GetRegional, regional{}, regional{ID: -7, Ext: "a+b"}, regional{ID: math.MinInt64, Ext: longest})
		checkKeys(t, w, GetTenanted, tenanted{}, tenanted{ID: granary.UUID{1}, Ext: "\x00\xff"}, tenanted{Ext: longest})
		_, err := GetRegional(w.caller, regional{Ext: longest + "+"}).Echo(t.Context())
		wantError(t, err, granary.ErrNotRun, "1025 bytes; the limit is 1024")
	})
}

func TestKeysAreExactBytes(t *testing.T) {
	keys := []string{"", "7", "007", "a", "A", "a/b", "a\x00", "\x00", "\xff\xfe", " a", strings.Repeat("\x00", 1024)}
	everyWay(t, setUp{}, func(t *testing.T, w *world) {
		for i, key := range keys {
			check(t, w.puppet(key).Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
				p.Deactivate()
				p.tally.Value.N += i
				return increment(ctx, p)
			})))
		}
		for i, key := range keys {
			wantEqual(t, fmt.Sprintf("state of %q", key), w.inspect(t, key).n, i+1)
		}
		wantError(t, w.puppet(strings.Repeat("k", 1025)).Do(t.Context(), nothing), granary.ErrNotRun, "the limit is 1024")
		wantError(t, w.puppet(strings.Repeat("k", 1<<20)).Tell(t.Context(), nothing), granary.ErrNotRun, "the limit is 1024")
	})
}

// A quitter ends the goroutine that decodes it, as t.Fatal would.
type quitter struct{ Armed bool }

func (quitter) MarshalText() ([]byte, error) { return []byte("x"), nil }

func (*quitter) UnmarshalText([]byte) error {
	runtime.Goexit()
	return nil
}

//granary:grain
type Doorman interface {
	Admit(ctx context.Context, guest *quitter) error
}

type doorman struct{}

func (doorman) Admit(context.Context, *quitter) error { return nil }

func TestGoexitWhileDecodingWedgesNothing(t *testing.T) {
	for _, options := range [][]granary.HostOption{nil, {granary.MayInterleave(func(granary.Call) bool { return false })}} {
		host := HostDoorman(func(*granary.Grain, string) Doorman { return doorman{} }, options...)
		remote.run(t, setUp{more: []granary.GrainType{host}}, func(t *testing.T, w *world) {
			wantError(t, GetDoorman(w.caller, "d").Admit(t.Context(), &quitter{true}), granary.ErrNotRun, "Goexit")
			check(t, GetDoorman(w.caller, "d").Admit(t.Context(), nil))
		})
	}
}

func TestNilContextOrSiloIsNamed(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		var none context.Context
		wantError(t, w.puppet("p").Do(none, nothing), granary.ErrNotRun, "the context is nil")
		wantError(t, GetPuppet((*granary.Silo)(nil), "p").Do(t.Context(), nothing), granary.ErrNotRun, "reference is zero")
	})
}

package acceptance

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/granary/granary"
)

// withStateAs runs use in a new activation of one puppet, which takes its state "changing"
// for a T.
func withStateAs[T any](t *testing.T, w *world, use func(context.Context, *granary.State[T]) error) error {
	t.Helper()
	var state *granary.State[T]
	w.onConstruct = func(p *puppet) { state = granary.NewState[T](p.Grain, "changing") }
	return w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
		p.Deactivate()
		return use(ctx, state)
	}))
}

func storing[T any](value T) func(context.Context, *granary.State[T]) error {
	return func(ctx context.Context, s *granary.State[T]) error {
		s.Value = value
		return s.Write(ctx)
	}
}

// The record is sound, so it is the codec that refuses it, and not the checksum.
func TestRecordOfAnotherTypeFailsItsGrainAndStays(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		check(t, withStateAs(t, w, storing("seven")))
		before := w.records(t)
		wantError(t, withStateAs(t, w, storing(7)), granary.ErrNotRun, "state changing", "cannot be decoded")
		wantEqual(t, "the record is untouched", reflect.DeepEqual(w.records(t), before), true)
	})
}

func TestUnknownFieldsOutlastEveryWriteButClear(t *testing.T) {
	type (
		older struct{ N int }
		newer struct{ N, Added int }
	)
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		wantStored := func(want newer) {
			t.Helper()
			check(t, withStateAs(t, w, func(_ context.Context, s *granary.State[newer]) error {
				wantEqual(t, "what newer code loads", s.Value, want)
				return nil
			}))
		}
		add := func(v *older) error {
			v.N++
			return nil
		}
		check(t, withStateAs(t, w, storing(newer{1, 7})))
		check(t, withStateAs(t, w, func(ctx context.Context, s *granary.State[older]) error {
			return errors.Join(s.Write(ctx), s.Update(ctx, add), s.Write(ctx))
		}))
		wantStored(newer{2, 7})
		check(t, withStateAs(t, w, func(ctx context.Context, s *granary.State[older]) error {
			return errors.Join(s.Clear(ctx), s.Update(ctx, add))
		}))
		wantStored(newer{N: 1})
	})
}

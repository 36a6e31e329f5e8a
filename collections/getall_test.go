package collections_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
)

//granary:grain key=int64
type Parcel interface {
	GetState(ctx context.Context) (int64, error)
	Sum(ctx context.Context, directory string) (int64, error)
}

type parcel struct {
	grain *granary.Grain
	key   int64
}

func newParcel(g *granary.Grain, key int64) Parcel { return parcel{g, key} }

func (p parcel) GetState(ctx context.Context) (int64, error) {
	if p.key < 0 {
		return 0, errors.New("lost")
	}
	return p.key, granary.Sleep(ctx, time.Second)
}

func (p parcel) Sum(ctx context.Context, directory string) (sum int64, _ error) {
	for n, err := range collections.States(ctx, collections.NewDirectory[int64](p.grain, directory), GetParcel) {
		if err != nil {
			return 0, err
		}
		sum += n
	}
	return sum, nil
}

func TestGetAll(t *testing.T) {
	run(t, func(ctx context.Context, t *testing.T, w *world) {
		d, want := collections.NewDirectory[int64](w.host, "parcels"), numbers(300)
		must(d.AddAll(ctx, want...))
		slices.Reverse(want)

		start := time.Now()
		page := must(collections.GetAll(ctx, d, GetParcel, "", 100))
		equal(t, "rounds of 32 calls", time.Since(start).Round(time.Second), 4*time.Second)
		equal(t, "first page", slices.Equal(page.Content, want[:100]) && page.Limit == 100, true)
		equal(t, "all pages", slices.Equal(gather(collections.States(ctx, d, GetParcel)), want), true)
		equal(t, "from a grain", must(GetParcel(w.front, 1000).Sum(ctx, "parcels")), 299*300/2)

		must(d.Add(ctx, -7))
		fails(t, errOf(collections.GetAll(ctx, d, GetParcel, "", 100)), "GetState of -7: lost")
	})
}

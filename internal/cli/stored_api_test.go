package cli

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/internal/simcluster"
)

func apiOf(t *testing.T, c granary.Caller) (*ops.API, func(error)) {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	api, err := ops.New(c)
	must(err)
	return api, must
}

func TestAnIncompleteIndexIsNotQueried(t *testing.T) {
	simcluster.Run(t, simcluster.Config{Silos: 1, Grains: []granary.GrainType{HostParcel(newParcel)}}, func(t *testing.T, c *simcluster.Cluster) {
		api, must := apiOf(t, c.Connect())
		ctx, q := t.Context(), ops.Query{Type: "Parcel", Index: "grams"}
		must(GetParcel(c.Silo(0), "a").Put(ctx, Label{Grams: 1}))
		must(GetParcel(c.Silo(0), "b").Put(ctx, Label{Grams: 1})) // which the unique index cannot get past
		c.Stop(c.Silo(0))
		filler := c.Add(parcelGrains()...)
		time.Sleep(time.Minute) // virtual; the indexes fill in the background, and a stop ends that
		c.Stop(filler)

		page, err := api.Query(ctx, q, "", 10)
		if !errors.Is(err, granary.ErrIndexIncomplete) || exitCode(err) != exitUnavailable || !strings.Contains(err.Error(), "duplicate") {
			t.Fatalf("got %v, %v", page, err)
		}
		types, err := api.StoredTypes(ctx)
		if must(err); !strings.Contains(describeIndexes(types[0].Indexes), "city (string), due (time), grams (int64, unique, incomplete)") {
			t.Fatalf("got %+v", types)
		}

		c.Stop(c.Add(HostParcel(newParcel))) // a silo without indexes strikes them all
		q.Index = "city"
		if page, err := api.Query(ctx, q, "", 10); !errors.Is(err, ops.ErrNotFound) {
			t.Fatalf("got %v, %v", page, err)
		}
	})
}

func TestPagesOfLargeStatesAreBounded(t *testing.T) {
	const grains = 100
	simcluster.Run(t, simcluster.Config{Silos: 1, Grains: []granary.GrainType{HostParcel(newParcel)}}, func(t *testing.T, c *simcluster.Cluster) {
		api, must := apiOf(t, c.Silo(0))
		ctx, huge := t.Context(), strings.Repeat("x", 1<<20)
		for i := range grains {
			must(GetParcel(c.Silo(0), fmt.Sprintf("%03d", i)).Put(ctx, Label{City: huge[:60<<10]}))
		}
		must(GetParcel(c.Silo(0), "huge").Put(ctx, Label{City: huge}))

		first, err := api.States(ctx, "Parcel", "", 1000)
		must(err)
		if len(first.Content) >= grains || first.Next == "" {
			t.Fatalf("a page has %d states of 60 KiB", len(first.Content))
		}
		rest, err := api.States(ctx, "Parcel", first.Next, 1000)
		must(err)
		if last := rest.Content[len(rest.Content)-1]; len(first.Content)+len(rest.Content) != grains+1 || !last.Omitted || last.Value != nil {
			t.Fatalf("the pages have %d and %d states, and the last has %d bytes of JSON", len(first.Content), len(rest.Content), len(last.Value))
		}
		whole, err := api.GrainStates(ctx, granary.GrainID{Type: "Parcel", Key: "huge"}, "", 10)
		if must(err); !strings.Contains(string(whole.Content[0].Value), huge) {
			t.Fatal("one grain's state is not whole")
		}
	})
}

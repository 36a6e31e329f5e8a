package indexes

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
)

var (
	byText  = granary.NewIndex[ItemRef]("data", "text", func(d *Data) Label { return Label(d.Text) })
	byInt   = granary.NewIndex[ItemRef]("data", "int", func(d *Data) int64 { return d.Int })
	byUint  = granary.NewIndex[ItemRef]("data", "uint", func(d *Data) uint64 { return d.Uint })
	byFloat = granary.NewIndex[ItemRef]("data", "float", func(d *Data) float64 { return d.Float })
	byFlag  = granary.NewIndex[ItemRef]("data", "flag", func(d *Data) bool { return d.Flag })
	byTime  = granary.NewIndex[ItemRef]("data", "at", func(d *Data) Stamp { return Stamp(d.At) })
	byTag   = granary.NewMultiIndex[ItemRef]("data", "tags", func(d *Data) []string { return d.Tags })
	byEmail = granary.NewMultiIndex[ItemRef]("data", "email", func(d *Data) []string { return strings.Fields(d.Email) }, granary.Unique())
)

func build(options ...granary.HostOption) []granary.GrainType {
	return []granary.GrainType{HostItem(NewItem, options...)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, target error, texts ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("%v does not say %q", err, text)
		}
	}
}

// keys follows a query through all its pages.
func keys(t *testing.T, limit int, query func(cursor string, limit int) (granary.Page[ItemRef], error)) (all []string) {
	t.Helper()
	for cursor := ""; ; {
		page, err := query(cursor, limit)
		check(t, err)
		if len(page.Content) > limit || page.Next != "" && len(page.Content) < limit {
			t.Fatalf("a page of %d has %d", limit, len(page.Content))
		}
		for _, ref := range page.Content {
			all = append(all, ref.Key())
		}
		if cursor = page.Next; cursor == "" {
			return all
		}
	}
}

func all[V any](t *testing.T, x *granary.Index[ItemRef, V], c granary.Caller) []string {
	t.Helper()
	return keys(t, 1000, func(cursor string, limit int) (granary.Page[ItemRef], error) {
		return x.List(t.Context(), c, cursor, limit)
	})
}

func failure[V any](t *testing.T, x *granary.Index[ItemRef, V], c granary.Caller) error {
	_, err := x.List(t.Context(), c, "", 1)
	return err
}

// awaitEviction gives the cluster time to notice a kill.
func awaitEviction() { time.Sleep(30 * time.Second) }

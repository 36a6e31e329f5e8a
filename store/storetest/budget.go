package storetest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/granary/granary/store"
)

// Small records come first, so that nothing read so far warns of the large ones.
func testScanBudget(t table) {
	const small, large = 600, 3
	ops := []store.Op{put("", store.Absent, "")}
	for i := range small {
		ops = append(ops, put(fmt.Sprintf("a%03d", i), store.Absent, "123456"))
	}
	for i := range large {
		ops = append(ops, put(fmt.Sprint("b", i), store.Absent, strings.Repeat("v", store.DefaultScanBytes/2)))
	}
	if applied, err := store.Apply(t.Context(), t, ops...); !applied {
		t.Fatalf("Apply = false, %v", err)
	}
	var all []store.Record
	for _, op := range ops {
		all = append(all, written(op))
	}
	for bytes, want := range map[int]int{1: 2, 10: 2, 11: 3, 10 * small: 1 + small, 10*small + 1: 2 + small, 0: 3 + small, math.MaxInt: len(all)} {
		t.equal(fmt.Sprintf("a scan of %d bytes", bytes), t.scan(store.Range{Limit: math.MaxInt, Bytes: bytes}), all[:want])
	}
	for _, r := range []store.Range{{Limit: math.MaxInt}, {Limit: 400, Bytes: 3000}, {Limit: len(all), Bytes: math.MaxInt}} {
		for _, r.Reverse = range []bool{false, true} {
			var got []store.Record
			for rest, more := r, true; more && len(got) <= len(all); {
				part := t.scan(rest)
				got = append(got, part...)
				rest, more = rest.Rest(part)
			}
			if r.Reverse {
				slices.Reverse(got)
			}
			t.equal(fmt.Sprintf("all parts of %+v", r), got, all)
		}
	}
	if _, err := t.Scan(t.Context(), store.Range{Limit: 1, Bytes: -1}); !errors.Is(err, store.ErrInvalid) {
		t.Errorf("Scan with a negative budget: %v, want ErrInvalid", err)
	}
}

// One large record, asked for many times, keeps the table small.
func testGetBudget(t table) {
	const fit = 16
	large, small := t.set("large", strings.Repeat("v", store.GetBytes/fit)), t.set("small", "v")
	absent := store.Record{Key: "absent"}
	for _, c := range []struct {
		records []store.Record
		first   int
	}{
		{append(slices.Repeat([]store.Record{large}, fit-1), small, absent), fit + 1},
		{append(slices.Repeat([]store.Record{large}, fit), absent, small), fit},
		{slices.Repeat([]store.Record{absent, small, large}, fit+2), 3 * fit},
	} {
		var keys []string
		for _, r := range c.records {
			keys = append(keys, r.Key)
		}
		got, err := t.Get(t.Context(), keys...)
		if err != nil || len(got) != c.first {
			t.Fatalf("Get of %d keys = %d records, %v; want the first %d", len(keys), len(got), err, c.first)
		}
		t.equal("the first records", got, c.records[:c.first])
	}
	keys := append(slices.Repeat([]string{large.Key}, fit), absent.Key, small.Key)
	all, err := store.GetAll(t.Context(), t, keys...)
	if err != nil || len(all) != len(keys) {
		t.Fatalf("GetAll of %d keys = %d records, %v", len(keys), len(all), err)
	}
	t.equal("the last records", all[fit-1:], []store.Record{large, absent, small})
}

package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/granary/granary/store"
)

// testConditions tries every kind with every condition, on a key that exists
// and one that does not, alone and at each end of a longer batch.
func testConditions(t table) {
	const stored, stale store.Version = 7, 8
	for _, kind := range []store.Kind{store.Check, store.Put, store.Delete} {
		for _, current := range []store.Version{store.Absent, stored} {
			for _, cond := range []store.Version{store.Absent, store.Any, stored, stale} {
				for _, place := range []string{"alone", "first", "last"} {
					key := fmt.Sprintf("%d %d %d %s", kind, current, cond, place)
					want := absent(key)
					if current != store.Absent {
						want = store.Record{Key: key, Value: []byte("old"), Version: current}
						t.apply(store.Op{Kind: store.Put, Key: key, Value: want.Value, Version: current})
					}
					op, other := store.Op{Kind: kind, Key: key, If: cond}, put(key+"+", store.Absent, "other")
					if kind == store.Put {
						op = put(key, cond, "new")
					}
					ops := map[string]store.Batch{"alone": {op}, "first": {op, other}, "last": {other, op}}[place]

					holds := cond == store.Any || cond == current
					if got := t.apply(ops...); got != holds {
						t.Fatalf("kind, version, condition and place %s: applied = %v", key, got)
					}
					wantOther := absent(other.Key)
					if holds && kind != store.Check {
						want = written(op)
					}
					if holds && place != "alone" {
						wantOther = written(other)
					}
					t.expect(want, wantOther)
				}
			}
		}
	}
}

// testExactKeys uses keys that collations, numeric affinity, C strings or
// patterns would confuse.
func testExactKeys(t table) {
	longest := t.Limits().KeyBytes
	keys := []string{
		"", "\x00", "\x00\x00", " ", "%", "*", "007", "10", "7", "7.0", "A", "B", "_", "a", "a\x00", "a\x00b", "a\x00c",
		"a ", "a/b", "a\\b", "e\u0301", "\u00e9", "{a}", "'", "\x7f", "\x80", "\xc3", "\xfe", "\xff", "\xff\xff", "\ufffd",
		strings.Repeat("k", longest-1) + "a", strings.Repeat("k", longest-1) + "b", strings.Repeat("\xff", longest),
	}
	var want []store.Record
	for i, key := range keys {
		op := put(key, store.Absent, strconv.Itoa(i))
		if !t.apply(op) {
			t.Fatalf("key %.40q was taken for another", key)
		}
		want = append(want, written(op))
	}
	t.expect(want...)
	t.expect(want[3], absent("missing"), want[3], want[0])

	slices.SortFunc(want, func(a, b store.Record) int { return strings.Compare(a.Key, b.Key) })
	t.expectOnly(want...)
	slices.Reverse(want)
	t.equal("a reverse scan", t.scan(store.Range{Reverse: true, Limit: len(want) + 1}), want)
}

func testValues(t table) {
	versions := []store.Version{1, 1<<53 + 1, math.MaxInt64, 1 << 63, store.Any - 1}
	values := [][]byte{nil, {}, {0}, []byte("007"), []byte("\xff\x00\xfe")}
	previous := store.Absent
	for i, value := range values {
		op := store.Op{Kind: store.Put, Key: "k", If: previous, Value: value, Version: versions[i]}
		if t.apply(check("k", previous-1)) && previous-1 != store.Any && previous-1 != store.Absent {
			t.Fatalf("version %d passed for %d", previous-1, previous)
		}
		if !t.apply(op) {
			t.Fatalf("a put on version %d was not applied", previous)
		}
		t.expect(written(op))
		t.expectOnly(written(op))
		previous = op.Version
	}
}

func testScan(t table) {
	contents := model{}
	for _, key := range []string{"", "a", "a\x00", "a\xff", "a\xff\xff", "b", "d", "\xff"} {
		contents[key] = t.set(key, "value of "+key)
	}
	bounds := []string{"", "a", "a\x00", "a\xff", "b", "c", "\xff", "\xff\x00"}
	for _, from := range bounds {
		for _, before := range bounds {
			for _, limit := range []int{1, 3, math.MaxInt} {
				for _, reverse := range []bool{false, true} {
					r := store.Range{From: from, Before: before, Reverse: reverse, Limit: limit}
					t.equal(fmt.Sprintf("Scan(%#v)", r), t.scan(r), contents.scan(r))
				}
			}
		}
	}
	t.equal("a prefix", t.scan(store.Prefix("a\xff", 9)), []store.Record{contents["a\xff"], contents["a\xff\xff"]})

	// The next page after the longest key starts at a bound that is longer still.
	last := t.set(strings.Repeat("c", t.Limits().KeyBytes), "")
	t.equal("the next page", t.scan(store.Range{From: last.Key + "\x00", Limit: 1}), []store.Record{contents["d"]})
}

func testGuards(t table) {
	fence := t.set("fence", "")
	good := []store.Op{check("fence", fence.Version), check("none", store.Absent), check("either", store.Any)}
	a, b := put("a", store.Absent, "1"), put("b", store.Any, "2")
	for _, bad := range []store.Op{check("fence", fence.Version+1), check("fence", store.Absent), check("none", fence.Version)} {
		for _, batches := range [][]store.Batch{nil, {{a}, {b}}} {
			_, err := t.Commit(t.Context(), store.Group{Guards: append(slices.Clone(good), bad), Batches: batches})
			if !errors.Is(err, store.ErrGuard) {
				t.Fatalf("Commit under the failing guard %+v: %v, want ErrGuard", bad, err)
			}
			t.expectOnly(fence)
		}
	}
	t.commit(store.Group{Guards: good, Batches: []store.Batch{{a, good[0]}, {good[0], b}}})
	t.expectOnly(written(a), written(b), fence)
}

func testConflictFailsOnlyItsBatch(t table) {
	taken, kept, doomed := t.set("taken", "1"), t.set("kept", "2"), t.set("doomed", "3")
	a, z := put("a", store.Absent, "4"), put("z", store.Absent, "5")
	applied := t.commit(store.Group{Batches: []store.Batch{
		{a},
		{put("b", store.Absent, ""), remove("kept", kept.Version), put("taken", store.Absent, ""), put("c", store.Any, "")},
		{put("d", 1, "")},
		{remove("doomed", doomed.Version), z},
	}})
	if want := []bool{true, false, false, true}; !slices.Equal(applied, want) {
		t.Fatalf("applied = %v, want %v", applied, want)
	}
	t.expectOnly(written(a), kept, taken, written(z))
}

func testEmptyRequests(t table) {
	t.get()
	t.commit(store.Group{})
	if !t.apply() {
		t.Error("an empty batch was not applied")
	}
	t.expectOnly()
}

func testNoAliasing(t table) {
	op := put("k", store.Absent, "value")
	t.apply(op)
	want := store.Record{Key: "k", Value: []byte("value"), Version: op.Version}
	next := t.set("l", "next")
	clear(op.Value)
	t.expect(want)

	twice := t.get("k", "k")
	clear(twice[0].Value)
	t.equal("the second result for one key", twice[1:], []store.Record{want})

	scanned := t.scan(store.Range{Limit: 2})
	clear(scanned[0].Value[:cap(scanned[0].Value)])
	t.equal("the next result of a scan", scanned[1:], []store.Record{next})
	t.expect(want)

	t.set("k", "other")
	t.equal("a result from before a write", twice[1:], []store.Record{want})
}

func testEndedContext(t table) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, getErr := t.Get(ctx, "k")
	_, scanErr := t.Scan(ctx, store.Range{Limit: 1})
	_, commitErr := t.Commit(ctx, batch(put("k", store.Any, "")))
	for _, err := range []error{getErr, scanErr, commitErr} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want context.Canceled", err)
		}
	}
	t.expectOnly()
}

func testInvalidRequests(t table) {
	limits := t.Limits()
	longKey := strings.Repeat("k", limits.KeyBytes+1)
	large := make([]byte, limits.ValueBytes+1)
	var many, heavy store.Batch
	for i := range limits.GroupOps {
		many = append(many, put(strconv.Itoa(i), store.Any, ""))
	}
	for i := range limits.GroupBytes/limits.ValueBytes + 1 {
		heavy = append(heavy, store.Op{Kind: store.Put, Key: strconv.Itoa(i), Value: large[1:], Version: 1})
	}
	k := put("k", store.Any, "")
	for name, g := range map[string]store.Group{
		"a long key":           batch(put(longKey, store.Any, "")),
		"a large value":        batch(store.Op{Kind: store.Put, Key: "k", Value: large, Version: 1}),
		"too many operations":  batch(many...),
		"too many bytes":       batch(heavy...),
		"no version":           batch(store.Op{Kind: store.Put, Key: "k"}),
		"the version Any":      batch(store.Op{Kind: store.Put, Key: "k", Version: store.Any}),
		"an unknown kind":      batch(store.Op{Kind: store.Delete + 1, Key: "k"}),
		"a key written twice":  {Batches: []store.Batch{{k}, {remove("k", store.Any)}}},
		"a written key read":   batch(k, check("k", store.Any)),
		"a guard's key is put": {Guards: []store.Op{check("k", store.Any)}, Batches: []store.Batch{{k}}},
		"a guard that writes":  {Guards: []store.Op{k}},
	} {
		g.Batches = append(g.Batches, store.Batch{put("bystander", store.Any, "")})
		if _, err := t.Commit(t.Context(), g); !errors.Is(err, store.ErrInvalid) {
			t.Errorf("Commit with %s: %v, want ErrInvalid", name, err)
		}
	}
	for _, keys := range [][]string{{longKey}, make([]string, limits.GroupOps+1)} {
		if _, err := t.Get(t.Context(), keys...); !errors.Is(err, store.ErrInvalid) {
			t.Errorf("Get of %d keys of %d bytes: %v, want ErrInvalid", len(keys), len(keys[0]), err)
		}
	}
	for _, limit := range []int{0, -1} {
		if _, err := t.Scan(t.Context(), store.Range{Limit: limit}); !errors.Is(err, store.ErrInvalid) {
			t.Errorf("Scan with limit %d: %v, want ErrInvalid", limit, err)
		}
	}
	t.expectOnly()
}

func testLargestRequests(t table) {
	limits := t.Limits()
	if limits.KeyBytes < 2<<10 || limits.GroupOps < 2 || limits.GroupBytes < limits.ValueBytes+2*limits.KeyBytes {
		t.Fatalf("limits %+v: keys need 2 KiB, and a group needs room for the largest record and a guard", limits)
	}
	t.expect(t.set("large", strings.Repeat("0123456", limits.ValueBytes/7+1)[:limits.ValueBytes]))

	var g store.Group
	var want []store.Record
	for i := range limits.GroupOps {
		op := put(strconv.Itoa(i), store.Absent, "v")
		g.Batches, want = append(g.Batches, store.Batch{op}), append(want, written(op))
	}
	t.commit(g)
	t.expect(want...)
}

func testIndependentTables(data, control table) {
	inData := data.set("k", "data")
	control.expectOnly()
	inControl := control.set("k", "control")
	data.expectOnly(inData)
	data.apply(remove("k", store.Any))
	control.expectOnly(inControl)
}

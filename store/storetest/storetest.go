// Package storetest checks that a back end keeps the promises of package store.
package storetest

import (
	"bytes"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/granary/granary/store"
)

// Run tests a back end. Each subtest calls open once, for an empty store, and
// open arranges to close it with t.Cleanup. Subtests run one at a time. One
// closes the store itself, if it is an [io.Closer], so Close must bear repeating.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	tests := []struct {
		name string
		run  func(table)
	}{
		{"Conditions", testConditions},
		{"ExactKeys", testExactKeys},
		{"Values", testValues},
		{"Scan", testScan},
		{"ScanBudget", testScanBudget},
		{"GetBudget", testGetBudget},
		{"Guards", testGuards},
		{"ConflictFailsOnlyItsBatch", testConflictFailsOnlyItsBatch},
		{"EmptyRequests", testEmptyRequests},
		{"NoAliasing", testNoAliasing},
		{"EndedContext", testEndedContext},
		{"InvalidRequests", testInvalidRequests},
		{"LargestRequests", testLargestRequests},
		{"NoLostUpdates", testNoLostUpdates},
		{"NoWriteSkew", testNoWriteSkew},
		{"ReadsSeeWholeCommits", testReadsSeeWholeCommits},
		{"OppositeOrders", testOppositeOrders},
		{"Model", testModel},
	}
	for _, test := range tests {
		t.Run("Data/"+test.name, func(t *testing.T) { test.run(table{t, open(t).Data()}) })
		t.Run("Control/"+test.name, func(t *testing.T) { test.run(table{t, open(t).Control()}) })
	}
	t.Run("IndependentTables", func(t *testing.T) {
		s := open(t)
		testIndependentTables(table{t, s.Data()}, table{t, s.Control()})
	})
	t.Run("Closed", func(t *testing.T) { testClosed(t, open(t)) })
}

func testClosed(t *testing.T, s store.Store) {
	closer, ok := s.(io.Closer)
	if !ok {
		t.Skip("the store has no Close method")
	}
	tables := []store.Table{s.Data(), s.Control()}
	if err := closer.Close(); err != nil {
		t.Fatalf("Close: %v", err)
	}
	for _, closed := range tables {
		_, getErr := closed.Get(t.Context(), "k")
		_, scanErr := closed.Scan(t.Context(), store.Range{Limit: 1})
		_, commitErr := closed.Commit(t.Context(), batch(put("k", store.Any, "v")))
		for method, err := range map[string]error{"Get": getErr, "Scan": scanErr, "Commit": commitErr} {
			if !errors.Is(err, store.ErrClosed) {
				t.Errorf("%s after Close: got %v, want store.ErrClosed", method, err)
			}
		}
	}
}

// A table is the table under test. Its helpers end the test on an error, so
// they are for the test's own goroutine.
type table struct {
	*testing.T
	store.Table
}

func (t table) commit(g store.Group) []bool {
	t.Helper()
	applied, err := t.Commit(t.Context(), g)
	if err != nil || len(applied) != len(g.Batches) {
		t.Fatalf("Commit of %d batches = %v, %v", len(g.Batches), applied, err)
	}
	return applied
}

func (t table) apply(ops ...store.Op) bool {
	t.Helper()
	return t.commit(batch(ops...))[0]
}

// set writes a record, whatever was there, and returns it.
func (t table) set(key, value string) store.Record {
	t.Helper()
	op := put(key, store.Any, value)
	if !t.apply(op) {
		t.Fatalf("an unconditional put of %.40q was not applied", key)
	}
	return written(op)
}

func (t table) get(keys ...string) []store.Record {
	t.Helper()
	records, err := t.Get(t.Context(), keys...)
	if err != nil || len(records) != len(keys) {
		t.Fatalf("Get of %d keys = %d records, %v", len(keys), len(records), err)
	}
	return records
}

func (t table) scan(r store.Range) []store.Record {
	t.Helper()
	records, err := t.Scan(t.Context(), r)
	if err != nil {
		t.Fatalf("Scan: %v", err)
	}
	return records
}

// expect checks that Get returns the given records for their keys.
func (t table) expect(want ...store.Record) {
	t.Helper()
	keys := make([]string, len(want))
	for i, r := range want {
		keys[i] = r.Key
	}
	t.equal("Get", t.get(keys...), want)
}

// expectOnly checks the whole contents of the table.
func (t table) expectOnly(want ...store.Record) {
	t.Helper()
	t.equal("the table", t.scan(store.Range{Limit: len(want) + 1, Bytes: math.MaxInt}), want)
}

func (t table) equal(what string, got, want []store.Record) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d records, want %d", what, len(got), len(want))
	}
	for i, w := range want {
		if g := got[i]; g.Key != w.Key || g.Version != w.Version || !bytes.Equal(g.Value, w.Value) {
			t.Fatalf("%s: record %d is %.40q = %.40q at %d, want %.40q = %.40q at %d",
				what, i, g.Key, g.Value, g.Version, w.Key, w.Value, w.Version)
		}
	}
}

func put(key string, cond store.Version, value string) store.Op {
	return store.Op{Kind: store.Put, Key: key, If: cond, Value: []byte(value), Version: store.NewVersion()}
}

func check(key string, cond store.Version) store.Op {
	return store.Op{Kind: store.Check, Key: key, If: cond}
}

func remove(key string, cond store.Version) store.Op {
	return store.Op{Kind: store.Delete, Key: key, If: cond}
}

func batch(ops ...store.Op) store.Group { return store.Group{Batches: []store.Batch{ops}} }

func written(op store.Op) store.Record {
	return store.Record{Key: op.Key, Value: op.Value, Version: op.Version}
}

func absent(key string) store.Record { return store.Record{Key: key} }

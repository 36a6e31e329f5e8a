package ops_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

func TestAnyKeySurvivesItsTextForm(t *testing.T) {
	pieces := rapid.SampledFrom([]string{`"`, `\`, ".", " ", "\x00", "\xff", "\n", "\u202e", "\ufffd", "\u00a0", "é", "a", "`", "'"})
	rapid.Check(t, func(t *rapid.T) {
		key := ops.Key(strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, "pieces"), ""))
		var back ops.Key
		text, err := json.Marshal(key)
		if err != nil || json.Unmarshal(text, &back) != nil || back != key {
			t.Fatalf("%q came back from %s as %q", string(key), text, string(back))
		}
		if s := key.String(); s == "" || strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("%q is shown as %q", string(key), s)
		}
	})
}

// A scanCounter counts the records that scans of the data table return.
type scanCounter struct {
	store.Store
	store.Table
	records atomic.Int64
}

func (c *scanCounter) Data() store.Table { return c }

func (c *scanCounter) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	records, err := c.Table.Scan(ctx, r)
	c.records.Add(int64(len(records)))
	return records, err
}

func TestAPageCostsTheSameAmongManyGrains(t *testing.T) {
	cost := func(grains int) int64 {
		ctx, inner := t.Context(), memory.New()
		s := &scanCounter{Store: inner, Table: inner.Data()}
		for i := range grains {
			key := fmt.Sprintf("default\x00s\x01T\x00\x06%06ds", i)
			if _, err := store.Apply(ctx, s, store.Op{Kind: store.Put, Key: key, Version: 1}); err != nil {
				t.Fatal(err)
			}
		}
		client, err := granary.Connect(ctx, granary.Config{Store: s, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		api, _ := ops.New(client)
		if types, err := api.StoredTypes(ctx); err != nil || len(types) != 1 || !types[0].Sampled || ops.CheckCluster(ctx, s, "default") != nil {
			t.Fatal(types, err)
		}
		var page granary.Page[ops.State]
		for range 3 {
			if page, err = api.States(ctx, "t", page.Next, 20); err != nil || len(page.Content) != 20 {
				t.Fatal(page, err)
			}
		}
		return s.records.Load()
	}
	if few, many := cost(100), cost(20_000); few != many {
		t.Errorf("the same pages read %d records among few grains, and %d among many", few, many)
	}
}

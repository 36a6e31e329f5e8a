package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary"
)

//go:generate go tool granarygen

// Counter is a stateless worker. Each of its activations sums up the text that
// comes its way, so the Total hears of a word once a flush and not once a use.
//
//granary:grain
type Counter interface {
	// Count takes text that ends between words, and returns how many it holds.
	Count(ctx context.Context, text []byte) (int64, error)
}

// Total is the one grain in which all the counts meet.
//
//granary:grain
type Total interface {
	Add(ctx context.Context, counts map[string]int64) error

	// Top returns the n commonest words, with ties in alphabetical order, and the
	// sum of the counts of all words.
	//
	//granary:readonly
	Top(ctx context.Context, n int) (top []Entry, sum int64, err error)
}

// An Entry is a word and how often it occurs.
type Entry struct {
	Word  string
	Count int64
}

const (
	flushEvery = time.Second
	// flushBytes of distinct words are flushed without waiting for the timer.
	flushBytes = 256 << 10
)

type counter struct {
	total  TotalRef
	counts map[string]int64
	bytes  int
}

// NewCounter runs for each worker that a pool adds.
func NewCounter(g *granary.Grain, job string) Counter {
	c := &counter{total: GetTotal(g, job), counts: map[string]int64{}}
	g.Every(flushEvery, c.flush)
	return c
}

func (c *counter) Count(ctx context.Context, text []byte) (words int64, err error) {
	for letters := range bytes.FieldsFuncSeq(text, notLetter) {
		word, known := strings.ToLower(string(letters)), len(c.counts)
		if c.counts[word]++; len(c.counts) > known {
			c.bytes += len(word)
		}
		words++
	}
	if c.bytes >= flushBytes {
		err = c.flush(ctx)
	}
	return words, err
}

func (c *counter) OnDeactivate(ctx context.Context, _ granary.Reason) error { return c.flush(ctx) }

// flush sends counts again only if they certainly did not arrive. So a failure
// can lose counts but never double them, and a right sum proves every count right.
func (c *counter) flush(ctx context.Context) error {
	if len(c.counts) == 0 {
		return nil
	}
	err := c.total.Add(ctx, c.counts)
	if !errors.Is(err, granary.ErrNotRun) {
		clear(c.counts)
		c.bytes = 0
	}
	return err
}

type total struct{ counts map[string]int64 }

// NewTotal keeps its counts in memory, so it asks never to be collected.
func NewTotal(g *granary.Grain, _ string) Total {
	g.DelayDeactivation(math.MaxInt64)
	return &total{counts: map[string]int64{}}
}

func (t *total) Add(_ context.Context, counts map[string]int64) error {
	for word, count := range counts {
		t.counts[word] += count
	}
	return nil
}

func (t *total) Top(_ context.Context, n int) (top []Entry, sum int64, _ error) {
	for word, count := range t.counts {
		sum += count
		entry := Entry{word, count}
		if rank, _ := slices.BinarySearchFunc(top, entry, commonestFirst); rank < n {
			top = slices.Insert(top[:min(len(top), n-1)], rank, entry)
		}
	}
	return top, sum, nil
}

func commonestFirst(a, b Entry) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Word, b.Word))
}

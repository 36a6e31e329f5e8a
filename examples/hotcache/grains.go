package main

import (
	"context"
	"time"

	"github.com/granary/granary"
)

//go:generate go tool granarygen

// Item owns a price. It has one activation, which is too few for a price that
// everybody wants.
//
//granary:grain
type Item interface {
	SetPrice(ctx context.Context, cents int64) error

	//granary:readonly
	Price(ctx context.Context) (int64, error)
}

// Cache is a stateless worker that keeps a copy of the Item with the same key, so
// a read never leaves its caller's silo.
//
//granary:grain
type Cache interface {
	// Price returns a price that the item had at most maxAge before the call, or
	// an error.
	Price(ctx context.Context) (int64, error)
}

const (
	refreshEvery = 100 * time.Millisecond
	maxAge       = 250 * time.Millisecond
)

type item struct{ price *granary.State[int64] }

// NewItem runs on an item's first call.
func NewItem(g *granary.Grain, _ string) Item {
	return &item{price: granary.NewState[int64](g, "price")}
}

func (i *item) SetPrice(ctx context.Context, cents int64) error {
	i.price.Value = cents
	return i.price.Write(ctx)
}

func (i *item) Price(context.Context) (int64, error) { return i.price.Value, nil }

type cache struct {
	item    ItemRef
	price   int64
	expires time.Time
}

// NewCache runs for each worker that a pool adds. The timer does not keep the
// worker alive, so the copies of an item that has gone cold are collected.
func NewCache(g *granary.Grain, key string) Cache {
	c := &cache{item: GetItem(g, key)}
	// With Interleave, reads go on while a refresh waits for the item.
	g.Every(refreshEvery, c.refresh, granary.Interleave())
	return c
}

func (c *cache) Price(ctx context.Context) (int64, error) {
	// A timer promises no freshness: its ticks can be late, or fail.
	if time.Now().After(c.expires) {
		if err := c.refresh(ctx); err != nil {
			return 0, err
		}
	}
	return c.price, nil
}

func (c *cache) refresh(ctx context.Context) error {
	expires := time.Now().Add(maxAge) // the answer ages on its way here
	price, err := c.item.Price(ctx)
	if err == nil && expires.After(c.expires) { // or a later refresh overtook this one
		c.price, c.expires = price, expires
	}
	return err
}

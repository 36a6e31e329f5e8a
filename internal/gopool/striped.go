package gopool

import (
	"math/bits"
	"runtime"

	"github.com/petermattis/goid"
)

const mostStripes = 64

// stripeMask gives each core about one stripe.
var stripeMask = int64(min(mostStripes, 1<<bits.Len(uint(runtime.NumCPU()-1))) - 1)

// Striped holds several Ts, each on cache lines of its own, so that goroutines on
// different cores seldom share one. Its zero value is ready.
type Striped[T any] struct {
	stripes [mostStripes]struct {
		value T
		_     [64]byte
	}
}

// Mine returns the calling goroutine's T, which others may be using too.
func (s *Striped[T]) Mine() *T { return &s.stripes[goid.Get()&stripeMask].value }

// All yields every T.
func (s *Striped[T]) All(yield func(*T) bool) {
	for i := range stripeMask + 1 {
		if !yield(&s.stripes[i].value) {
			return
		}
	}
}

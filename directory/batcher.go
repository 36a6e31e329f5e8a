package directory

import (
	"context"
	"sync"
)

// A batcher has one batch in flight, and requests that arrive meanwhile form
// the next. None joins a batch that has started, so a read is never stale.
// Its goroutine lasts only while there are batches.
type batcher[Request, Result any] struct {
	size int
	run  func(context.Context, []Request) ([]Result, error)

	mu      sync.Mutex
	queue   []*batch[Request, Result]
	running bool
}

type batch[Request, Result any] struct {
	requests []Request
	keys     map[string]bool // a commit may name a key only once
	callers  int
	// ctx ends when the last caller has left.
	ctx    context.Context
	cancel context.CancelFunc

	done    chan struct{}
	results []Result
	err     error
}

func (b *batcher[Request, Result]) do(ctx context.Context, key string, r Request) (result Result, err error) {
	if err := ctx.Err(); err != nil {
		return result, err
	}
	joined, i := b.join(key, r)
	defer b.leave(joined)
	select {
	case <-ctx.Done():
		return result, ctx.Err()
	case <-joined.done:
	}
	if joined.err != nil {
		return result, joined.err
	}
	return joined.results[i], nil
}

func (b *batcher[Request, Result]) join(key string, r Request) (joined *batch[Request, Result], index int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) > 0 {
		joined = b.queue[len(b.queue)-1]
	}
	if joined == nil || joined.callers == 0 || len(joined.requests) == b.size || joined.keys[key] {
		joined = &batch[Request, Result]{keys: map[string]bool{}, done: make(chan struct{})}
		joined.ctx, joined.cancel = context.WithCancel(context.Background())
		b.queue = append(b.queue, joined)
	}
	joined.requests, joined.keys[key] = append(joined.requests, r), true
	joined.callers++
	if !b.running {
		b.running = true
		go b.drain()
	}
	return joined, len(joined.requests) - 1
}

func (b *batcher[Request, Result]) leave(joined *batch[Request, Result]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if joined.callers--; joined.callers == 0 {
		joined.cancel()
	}
}

func (b *batcher[Request, Result]) drain() {
	for next := b.take(); next != nil; next = b.take() {
		if next.err = next.ctx.Err(); next.err == nil {
			next.results, next.err = b.run(next.ctx, next.requests)
		}
		close(next.done)
	}
}

// take returns the oldest batch. After nil the goroutine must end.
func (b *batcher[Request, Result]) take() (next *batch[Request, Result]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running = len(b.queue) > 0; b.running {
		next, b.queue[0] = b.queue[0], nil
		b.queue = b.queue[1:]
	}
	return next
}

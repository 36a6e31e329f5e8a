package reminder

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/granary/granary/store"
)

// A backlog is paced by letting only so many ticks be young at once. A tick is young
// until it ends, so a slow store slows the pace; but for at least youngAtLeast, which
// caps it at about 5,000 a second; and for at most youngAtMost, so that ticks which
// hang leave room for others.
const (
	youngTicks   = 128
	youngAtLeast = 25 * time.Millisecond
	youngAtMost  = 250 * time.Millisecond
	openTicks    = 8192
)

const (
	firstBackoff, lastBackoff = time.Second, 10 * time.Minute
	// askAgain is the pause after a hint that came to nothing.
	askAgain = 250 * time.Millisecond

	maxErrorBytes = 512
)

// start deals with a due entry in the background, once the pace allows.
func (s *Service) start(ctx context.Context, e entry) error {
	s.mu.Lock()
	already := s.delivering[e.version]
	s.delivering[e.version] = true
	s.mu.Unlock()
	if already {
		return nil
	}
	for _, tokens := range [...]chan struct{}{s.open, s.young} {
		select {
		case tokens <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	began := time.Now()
	youth := time.AfterFunc(youngAtMost, func() { <-s.young })
	s.tasks.Go(func() {
		again := s.deliver(ctx, e)
		s.mu.Lock()
		delete(s.delivering, e.version)
		s.mu.Unlock()
		<-s.open
		if youth.Stop() {
			youth.Reset(youngAtLeast - time.Since(began))
		}
		if again > 0 {
			s.expect(e.shard(), s.now().Add(again))
		}
	})
	return nil
}

// deliver sees to one entry, and returns how soon its shard needs another pass for
// its sake, or 0. Its writes may fail: the entry then stays, and is met again.
func (s *Service) deliver(ctx context.Context, e entry) (again time.Duration) {
	drop := store.Op{Kind: store.Delete, Key: e.key, If: e.version}
	r, err := s.read(ctx, e.id)
	switch {
	case err != nil:
		return 0
	case r.version != e.version: // the page is out of date, or the entry is left over
		_, _ = Try(s.Journal, store.Batch{drop})
		return 0
	case r.unreadable != nil:
		// A newer build may be able to read it, so the entry alone moves out of the way.
		s.logFailure(r.id, r.unreadable)
		later := store.Op{Kind: store.Put, Key: s.keys.entry(e.id, s.now().Add(lastBackoff)), If: store.Any, Version: e.version}
		_, _ = Try(s.Journal, store.Batch{drop, later})
		return 0
	}
	ticked, err := s.hint(ctx, r.id)
	switch {
	case ticked || ctx.Err() != nil:
		return 0
	case err == nil: // the grain's clock is behind, or it is busy with another hint
		return askAgain
	}
	s.logFailure(r.id, err)
	next := r.body
	next.Failures++
	next.LastError = strings.ToValidUTF8(err.Error()[:min(len(err.Error()), maxErrorBytes)], "")
	again = backoff(next.Failures)
	next.Wake = s.now().Add(again)
	batch, err := s.keys.replace(r, next)
	if err == nil {
		_, err = Try(s.Journal, batch)
	}
	if err != nil { // as on a full store, where the entry stays due and would be met again at once
		return 0
	}
	return again
}

// backoff doubles with each failure. It is up to a quarter shorter at random, so that
// ticks which failed together drift apart.
func backoff(failures int) time.Duration {
	const doublings = 20 // past lastBackoff, and far from overflow
	pause := min(firstBackoff<<min(failures-1, doublings), lastBackoff)
	return pause - rand.N(pause/4)
}

// logFailure logs at most once a second.
func (s *Service) logFailure(i id, cause error) {
	total := s.failures.Add(1)
	if now := time.Now().Unix(); s.failureLogged.Swap(now) != now {
		s.Logger.Warn("a reminder's tick failed, and will be retried", "grain", i.grain, "reminder", i.name, "error", cause, "total", total)
	}
}

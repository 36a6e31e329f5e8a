// Package persist keeps grains' state in a store. It gathers the writes of a
// silo into shared commits, fences them, and finds out what became of a commit
// whose reply never came. It deals in bytes: callers encode and decode.
package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

const (
	// MaxValueBytes bounds one encoded state.
	MaxValueBytes = 16 << 20

	// patience is how long a write, or Close, waits for the store.
	patience = 30 * time.Second
	// attemptTimeout bounds one request to the store. It is well under
	// patience, so that a write outlives a hung commit.
	attemptTimeout = 10 * time.Second
)

// ErrFenced is the cause of a write's failure once its silo has been evicted.
var ErrFenced = errors.New("the silo was evicted from its cluster and may no longer write")

// Config says where a journal writes, and for whom.
type Config struct {
	Table   store.Table
	Cluster string
	Silo    ident.SiloID
	// Logger hears when commits start and cease to fail. Nil discards.
	Logger *slog.Logger
}

// A Journal reads and writes state for one life of one silo.
//
// One goroutine commits, one group at a time, so whatever queues up during a
// commit shares the next. Two rules keep a write from landing behind a reader:
//
//   - Every commit is guarded by the current version of the silo's fence.
//     Eviction deletes the fence before a successor may load, and every later
//     change to it is conditional, so it stays deleted.
//   - After a commit fails, it may still be on its way. Nothing is concluded
//     and nothing more is sent until the fence has a new version, or is gone.
//     From then on that commit's guard cannot hold, and a read tells the truth.
//
// So at most one group is ever in doubt, and it is the one in flight.
type Journal struct {
	table   store.Table
	limits  store.Limits
	log     *slog.Logger
	cluster string
	states  string // the prefix of this cluster's state keys

	fence  fence // the committer's alone, until it has ended
	queue  *queue
	writes sync.Pool // of *write
	reads  chan *read

	// running ends when Close stops waiting for the store.
	running    context.Context
	stop       context.CancelFunc
	committed  chan struct{} // closed when the committer has ended
	goroutines sync.WaitGroup
}

// Open creates the silo's fence. Call it before the silo joins its cluster: a
// fence created later could undo an eviction.
func Open(ctx context.Context, cfg Config) (*Journal, error) {
	j := &Journal{
		table:     cfg.Table,
		limits:    cfg.Table.Limits(),
		log:       cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		cluster:   cfg.Cluster,
		states:    keyspace.States.Prefix(cfg.Cluster),
		fence:     fence{table: cfg.Table, key: fenceKey(cfg.Cluster, cfg.Silo)},
		reads:     make(chan *read, sharedReadKeys),
		committed: make(chan struct{}),
	}
	if err := j.fence.create(ctx); err != nil {
		return nil, fmt.Errorf("creating the write fence of silo %v: %w", cfg.Silo, err)
	}
	j.queue = newQueue(j.limits, len(j.fence.key))
	j.writes.New = func() any { return newWrite() }
	j.running, j.stop = context.WithCancel(context.Background())
	j.goroutines.Go(j.commitLoop)
	j.goroutines.Go(j.readLoop)
	return j, nil
}

// Write stores value if the state is still at the version read, and returns
// its new version. It keeps no reference to value.
//
// It cannot be cancelled: it returns when the write's fate is known, or after
// 30 s. An error matches [fault.ErrNotRun] if the write has not landed and
// never will, and otherwise [fault.ErrUnknownOutcome]; see [Journal.Settled].
func (j *Journal) Write(id ident.GrainID, name string, read store.Version, value []byte) (store.Version, error) {
	next := Record{Version: store.NewVersion(), Value: value}
	if err := j.Replace(id, name, read, next, nil); err != nil {
		return store.Absent, err
	}
	return next.Version, nil
}

// Clear deletes the state if it is still at the version read. It waits and
// fails as [Journal.Write] does.
func (j *Journal) Clear(id ident.GrainID, name string, read store.Version) error {
	return j.Replace(id, name, read, Record{}, nil)
}

// Replace is [Journal.Write], or [Journal.Clear] if next is zero, with more
// operations in the same batch. A failed condition among those is a conflict too.
func (j *Journal) Replace(id ident.GrainID, name string, read store.Version, next Record, more []store.Op) error {
	if limit := min(MaxValueBytes, j.limits.ValueBytes-envelopeBytes-len(next.Entries)); len(next.Value) > limit {
		return fault.NotRun("writing %s: it has %d bytes; the limit is %d", describe(id, name), len(next.Value), limit)
	}
	key, err := stateKey(j.states, id, name)
	if err != nil {
		return fault.NotRun("writing %s: %w", describe(id, name), err)
	}
	w := j.writes.Get().(*write)
	op := store.Op{Kind: store.Delete, Key: key, If: read}
	if next.Version != store.Absent {
		w.buffer = seal(w.buffer[:0], next)
		op.Kind, op.Value, op.Version = store.Put, w.buffer, next.Version
	}
	w.batch = append(append(w.batch[:0], op), more...)
	return j.await(w, func() string { return describe(id, name) })
}

// await submits w, and turns its outcome into an error about what it writes.
func (j *Journal) await(w *write, what func() string) error {
	switch result := j.submit(w); {
	case result.cause == nil:
		// Only now is the committer certain to have finished with w.
		w.trim()
		j.writes.Put(w)
		return nil
	case result.mayHaveLanded:
		return fault.Unknown("writing %s: %w", what(), result.cause)
	default:
		return fault.NotRun("writing %s: %w", what(), result.cause)
	}
}

// submit queues w and waits for its outcome.
func (j *Journal) submit(w *write) outcome {
	if err := j.queue.add(w); err != nil {
		return outcome{cause: err}
	}
	w.timer.Reset(patience)
	select {
	case result := <-w.done:
		w.timer.Stop()
		return result
	case <-w.timer.C:
		return j.queue.giveUp(w)
	}
}

// Settled returns nil once no write whose call has already returned can still
// land. Until then, no other activation of such a write's grain may load.
func (j *Journal) Settled(ctx context.Context) error {
	doubt := j.queue.inDoubt()
	if doubt == nil {
		return nil
	}
	var cause error
	select {
	case <-doubt:
		return nil
	case <-j.committed:
		cause = fault.ErrStopped
	case <-ctx.Done():
		cause = ctx.Err()
	}
	if j.queue.inDoubt() != doubt {
		return nil
	}
	return fmt.Errorf("a write that the store never answered may still land: %w", cause)
}

// Close refuses new writes, finishes those submitted, and deletes the fence.
// If ctx ends first, or 30 s pass, the remaining writes fail and the fence is
// left for [Fence]. Either way the journal's goroutines have ended.
func (j *Journal) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	j.queue.close()
	select {
	case <-j.committed:
	case <-ctx.Done():
	}
	j.stop()
	j.goroutines.Wait()

	if err := retry(ctx, j.fence.remove); err != nil {
		return fmt.Errorf("finishing writes and deleting the write fence: %w", err)
	}
	return nil
}

func describe(id ident.GrainID, name string) string {
	return "state " + ident.Printable(name) + " of grain " + id.String()
}

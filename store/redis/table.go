package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/internal/rules"
)

var errBadReply = errors.New("the server's reply has the wrong shape")

// After this, a server repeats the arguments of a command that it lacks, even of AUTH.
const echoedArguments = ", with args beginning with"

// A table does each operation as one script.
type table struct {
	client          *goredis.Client
	keys            []string
	mark            string
	mayGrowWhenFull bool
	closed          atomic.Bool
}

func newTable(server *goredis.Options, set settings, keys []string) *table {
	return &table{client: newClient(server, set), keys: keys}
}

func (t *table) Limits() store.Limits { return rules.Limits() }

func (t *table) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if err := rules.CheckKeys(keys); err != nil {
		return nil, err
	}
	args := append(make([]any, 0, 2+len(keys)), t.mark, store.GetBytes)
	for _, key := range keys {
		args = append(args, key)
	}
	found, err := t.read(ctx, getScript, t.keys, args...).Slice()
	if err == nil && (len(found) > len(keys) || len(found) == 0 && len(keys) > 0) {
		err = errBadReply
	}
	records := make([]store.Record, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		if records[i].Key = keys[i]; found[i] != nil {
			records[i], err = decodeRecord(keys[i], found[i])
		}
	}
	if err != nil {
		return nil, t.wrap(err)
	}
	return records, nil
}

func (t *table) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if err := rules.CheckRange(r); err != nil {
		return nil, err
	}
	low, high := "["+r.From, "("+r.Before
	if r.Before == "" {
		high = "+"
	}
	args := []any{t.mark, low, high, r.Limit, r.Budget()}
	if r.Reverse {
		args[1], args[2] = high, low
		args = append(args, "REV")
	}
	reply, err := t.read(ctx, scanScript, t.keys, args...).Slice()
	if err != nil {
		return nil, t.wrap(err)
	}
	records, err := decodeScan(reply)
	return records, t.wrap(err)
}

func decodeScan(reply []any) (records []store.Record, err error) {
	if len(reply) != 2 {
		return nil, errBadReply
	}
	keys, _ := reply[0].([]any)
	found, _ := reply[1].([]any)
	if len(found) != len(keys) {
		return nil, errBadReply
	}
	records = make([]store.Record, len(keys))
	for i := range keys {
		key, _ := keys[i].(string)
		if records[i], err = decodeRecord(key, found[i]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Commit heeds ctx until the request is sent, and then only its deadline.
func (t *table) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if err := rules.CheckGroup(g); err != nil {
		return nil, err
	}
	// A full server still lets records be deleted and fences be replaced.
	p, script := newPlan(g), commitWhenFullScript
	if p.grows && !t.mayGrowWhenFull {
		script = commitScript
	}
	failed, err := t.run(ctx, script, t.keys, p.args(t.mark)).Int64Slice()
	if goredis.IsOOMError(err) { // refused before it began, so nothing is in doubt
		err = fmt.Errorf("%w: the server is full: %w", store.ErrInvalid, err)
	}
	if err != nil {
		return nil, t.wrap(err)
	}
	applied := slices.Repeat([]bool{true}, len(g.Batches))
	for _, batch := range failed {
		switch {
		case batch == 0:
			return nil, store.ErrGuard
		case batch < 0 || batch > int64(len(applied)):
			return nil, t.wrap(errBadReply)
		}
		applied[batch-1] = false
	}
	return applied, nil
}

// run sends a script a second time only if the server says that it does not
// have it, and so has not run it.
func (t *table) run(ctx context.Context, script *goredis.Script, keys []string, args []any) *goredis.Cmd {
	if t.closed.Load() {
		return goredis.NewCmdResult(nil, store.ErrClosed)
	}
	if err := ctx.Err(); err != nil {
		return goredis.NewCmdResult(nil, err)
	}
	cmd := script.Run(ctx, t.client, keys, args...)
	if cmd.Err() != nil {
		// The connection's timer can fire before the context's.
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			cmd.SetErr(context.DeadlineExceeded)
		}
	}
	return cmd
}

// read is run, but returns when ctx is cancelled, which the driver does not
// notice while it waits for a reply.
func (t *table) read(ctx context.Context, script *goredis.Script, keys []string, args ...any) *goredis.Cmd {
	if ctx.Done() == nil {
		return t.run(ctx, script, keys, args)
	}
	done := make(chan *goredis.Cmd, 1)
	go func() { done <- t.run(ctx, script, keys, args) }()
	select {
	case cmd := <-done:
		return cmd
	case <-ctx.Done():
		return goredis.NewCmdResult(nil, ctx.Err())
	}
}

func (t *table) wrap(err error) error {
	if err == nil {
		return nil
	}
	if text, _, echoes := strings.Cut(err.Error(), echoedArguments); echoes {
		err = errors.New(text)
	}
	server := t.client.Options()
	return fmt.Errorf("redis: %s, database %d: %w", server.Addr, server.DB, err)
}

func (t *table) close() error {
	t.closed.Store(true)
	return t.wrap(t.client.Close())
}

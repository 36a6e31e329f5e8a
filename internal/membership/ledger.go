package membership

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

const (
	// format is the first byte of every stored record.
	format = 1
	// logKept is how many changes the store keeps, and so how far a silo may
	// lag without skipping a view.
	logKept = 128
	// snapshotEvery is well below logKept, so that the log reaches back to the
	// snapshot.
	snapshotEvery = 32
	// logOps is the most operations that logging a change takes, heartbeats aside.
	logOps = 4
)

var (
	errReplaced   = errors.New("the store's membership records were lost or replaced")
	errUnreadable = errors.New("a membership record cannot be read")
	errOvertaken  = errors.New("another change of membership came first")
)

// hopeless reports whether trying again cannot help.
func hopeless(err error) bool {
	return errors.Is(err, errReplaced) || errors.Is(err, errUnreadable) ||
		errors.Is(err, store.ErrInvalid) || errors.Is(err, store.ErrClosed)
}

// A ledger is one cluster's membership records in the store.
type ledger struct {
	table  store.Table
	prefix string
}

// head is the record that every change is conditional on. It is small, since
// every silo polls it.
type head struct{ Epoch, Revision uint64 }

// A heartbeat is written by its silo alone, and deleted by whoever bars it.
type heartbeat struct {
	// Count rises with each attempt to write it.
	Count  uint64
	Report report
}

func (l ledger) headKey() string                     { return l.prefix + "head" }
func (l ledger) snapshotKey() string                 { return l.prefix + "snapshot" }
func (l ledger) logKey(revision uint64) string       { return fmt.Sprintf("%slog/%016x", l.prefix, revision) }
func (l ledger) heartbeatKey(id ident.SiloID) string { return l.prefix + "beat/" + id.String() }

func put[T any](key string, value T, condition, version store.Version) (store.Op, error) {
	body, err := codec.Marshal(value)
	if err != nil {
		return store.Op{}, fmt.Errorf("%w: encode %s: %w", store.ErrInvalid, ident.Printable(key), err)
	}
	return store.Op{Kind: store.Put, Key: key, If: condition, Value: append([]byte{format}, body...), Version: version}, nil
}

func decode[T any](rec store.Record) (value T, err error) {
	switch {
	case len(rec.Value) == 0:
		err = errors.New("it is missing or empty")
	case rec.Value[0] != format:
		err = fmt.Errorf("it has format %d and this build knows format %d; a newer build of Granary may have written it", rec.Value[0], format)
	default:
		value, err = codec.Unmarshal[T](rec.Value[1:])
	}
	if err != nil {
		return value, fmt.Errorf("%w: %s: %w", errUnreadable, ident.Printable(rec.Key), err)
	}
	return value, nil
}

func (l ledger) get(ctx context.Context, key string) (store.Record, error) {
	recs, err := l.getAll(ctx, key)
	if err != nil {
		return store.Record{}, err
	}
	return recs[0], nil
}

func (l ledger) getAll(ctx context.Context, keys ...string) ([]store.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return store.GetAll(ctx, l.table, keys...)
}

func (l ledger) commit(ctx context.Context, timeout time.Duration, ops ...store.Op) (applied bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return store.Apply(ctx, l.table, ops...)
}

// since returns the rosters that follow r, in order. The first is a snapshot
// if the log no longer reaches back to r.
func (l ledger) since(ctx context.Context, r *roster) ([]*roster, error) {
	rec, err := l.get(ctx, l.headKey())
	if err != nil || rec.Version == r.Version {
		return nil, err
	}
	if rec.Version == store.Absent {
		return nil, errReplaced
	}
	h, err := decode[head](rec)
	if err != nil {
		return nil, err
	}
	if r.Revision > 0 && (h.Epoch != r.Epoch || h.Revision <= r.Revision) {
		return nil, errReplaced
	}
	if h.Revision-r.Revision < logKept && r.Revision > 0 {
		return l.replay(ctx, r, h.Revision)
	}

	if rec, err = l.get(ctx, l.snapshotKey()); err != nil {
		return nil, err
	}
	snapshot, err := decode[roster](rec)
	if err != nil {
		return nil, err
	}
	if snapshot.Epoch != h.Epoch {
		return nil, errReplaced
	}
	rest, err := l.replay(ctx, &snapshot, h.Revision)
	if err != nil {
		return nil, err
	}
	return append([]*roster{&snapshot}, rest...), nil
}

// replay applies the log to r, up to the given revision.
func (l ledger) replay(ctx context.Context, r *roster, last uint64) ([]*roster, error) {
	if last <= r.Revision {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	// Rereading r's own change shows that the log still continues r's history,
	// which one restored from a backup may not.
	recs, err := l.table.Scan(ctx, store.Range{From: l.logKey(r.Revision), Before: l.logKey(last + 1), Limit: logKept, Bytes: math.MaxInt})
	switch {
	case err != nil:
		return nil, err
	case uint64(len(recs)) != last-r.Revision+1:
		return nil, fmt.Errorf("the membership log lacks some of its changes %d to %d", r.Revision, last)
	case recs[0].Version != r.Version:
		return nil, errReplaced
	}
	rosters := make([]*roster, 0, len(recs)-1)
	for _, rec := range recs[1:] {
		c, err := decode[change](rec)
		if err != nil {
			return nil, err
		}
		r = r.apply(c, rec.Version)
		rosters = append(rosters, r)
	}
	return rosters, nil
}

// A proposal is a change that may be logged only directly after base.
type proposal struct {
	base *roster
	change
	// still holds the versions at which heartbeats were seen to stand still.
	// The change fails if one of them has moved.
	still map[ident.SiloID]store.Version
}

// firstBeat is the version of a heartbeat when its silo joins. No life joins
// twice, so it need not be random.
const firstBeat store.Version = 1

// log commits p, with its effects on heartbeats, or returns errOvertaken.
func (l ledger) log(ctx context.Context, p proposal) error {
	ops, err := l.batch(p)
	if err != nil {
		return err
	}
	applied, err := l.commit(ctx, storeTimeout, ops...)
	if err == nil && !applied {
		return errOvertaken
	}
	return err
}

func (l ledger) batch(p proposal) (ops []store.Op, err error) {
	add := func(op store.Op, opErr error) { ops, err = append(ops, op), errors.Join(err, opErr) }
	next := p.base.apply(p.change, store.NewVersion())
	add(put(l.headKey(), head{next.Epoch, next.Revision}, p.base.Version, next.Version))
	add(put(l.logKey(next.Revision), p.change, store.Any, next.Version))
	if next.Revision > logKept {
		add(store.Op{Kind: store.Delete, Key: l.logKey(next.Revision - logKept), If: store.Any}, nil)
	}
	if next.Revision == 1 || next.Revision%snapshotEvery == 0 {
		add(put(l.snapshotKey(), *next, store.Any, next.Version))
	}
	if p.Join != nil {
		add(put(l.heartbeatKey(p.Join.ID), heartbeat{}, store.Absent, firstBeat))
		err = errors.Join(err, l.checkRoom(next))
	}
	for _, id := range slices.Concat(p.Bar, p.Expire, p.Drop) {
		condition, ok := p.still[id]
		if !ok {
			condition = store.Any
		}
		if p.base.isLive(id) {
			add(store.Op{Kind: store.Delete, Key: l.heartbeatKey(id), If: condition}, nil)
		}
	}
	return ops, err
}

// checkRoom refuses a roster whose snapshot, with a survey, might not fit the
// store: that would block every later change, evictions included.
func (l ledger) checkRoom(r *roster) error {
	op, err := put(l.snapshotKey(), *r, store.Any, r.Version)
	if limit := l.table.Limits().ValueBytes / 2; len(op.Value) > limit {
		return fmt.Errorf("%w: the members' labels and grain types would take %d bytes; the limit is %d", store.ErrInvalid, len(op.Value), limit)
	}
	return err
}

// A sighting is one member's heartbeat as read from the store.
type sighting struct {
	id      ident.SiloID
	version store.Version
	report  report
}

func (l ledger) heartbeats(ctx context.Context, ids []ident.SiloID) ([]sighting, error) {
	sightings := make([]sighting, 0, len(ids))
	for chunk := range slices.Chunk(ids, l.table.Limits().GroupOps) {
		keys := make([]string, len(chunk))
		for i, id := range chunk {
			keys[i] = l.heartbeatKey(id)
		}
		recs, err := l.getAll(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for i, rec := range recs {
			// A heartbeat that cannot be read reports nothing, but still shows
			// life by its version.
			beat, _ := decode[heartbeat](rec)
			sightings = append(sightings, sighting{chunk[i], rec.Version, beat.Report})
		}
	}
	return sightings, nil
}

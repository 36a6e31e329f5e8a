package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/granary/granary/store"
)

// Store returns s with the commits to its data table measured. If t is nil, that is s.
func (t *Telemetry) Store(s store.Store) store.Store {
	if t == nil {
		return s
	}
	return measuredStore{s, t}
}

type measuredStore struct {
	store.Store
	telemetry *Telemetry
}

func (s measuredStore) Data() store.Table { return measuredTable{s.Store.Data(), s.telemetry} }

type measuredTable struct {
	store.Table
	telemetry *Telemetry
}

func (m measuredTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	size := 0
	for _, batch := range g.Batches {
		for _, op := range batch {
			size += len(op.Key) + len(op.Value)
		}
	}
	t, began := m.telemetry, time.Now()
	applied, err := m.Table.Commit(ctx, g)
	t.commits.Record(ctx, secondsSince(began), metric.WithAttributes(errorAttributes(err)...))
	t.commitWrites.Record(ctx, int64(len(g.Batches)))
	t.commitBytes.Record(ctx, int64(size))
	return applied, err
}

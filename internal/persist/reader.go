package persist

import (
	"context"

	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

// OpenReader returns a journal that has no fence, and so refuses every write. It
// is ended by stop, in place of [Journal.Close].
func OpenReader(table store.Table, cluster string) (j *Journal, stop func()) {
	j = &Journal{
		table: table, limits: table.Limits(), cluster: cluster, states: keyspace.States.Prefix(cluster),
		queue: newQueue(table.Limits(), 0), reads: make(chan *read, sharedReadKeys),
	}
	j.queue.close()
	j.writes.New = func() any { return newWrite() }
	j.running, j.stop = context.WithCancel(context.Background())
	j.goroutines.Go(j.readLoop)
	return j, func() {
		j.stop()
		j.goroutines.Wait()
	}
}

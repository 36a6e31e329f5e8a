package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"time"

	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/store"
)

// watchEvery is how often an export looks for silos, to fail early.
const watchEvery = time.Second

// Export writes the cluster's data to w, and only reads the store. After an error
// what it has written lacks its end, and no import accepts it.
//
// A store gives no snapshot, and an export holds no lock that could keep a cluster
// from starting. Instead it reads everything twice. Every write has a new version, so
// if both readings agree, the copy is the data as it stood between them. Heartbeats
// alone would miss an operator's write, and the last commit of a frozen silo.
func (c Cluster) Export(ctx context.Context, w io.Writer) (Totals, error) {
	if err := c.CheckWhole(ctx); err != nil {
		return Totals{}, err
	}
	stopped, err := c.confirmStopped(ctx)
	if err != nil {
		return Totals{}, err
	}
	file, err := newWriter(w, Header{Cluster: c.Name, Time: time.Now().UTC()})
	if err != nil {
		return Totals{}, err
	}
	written, err := c.read(ctx, stopped, "exporting", file.add)
	if err != nil {
		return Totals{}, err
	}
	again, err := c.read(ctx, stopped, "checking that nothing has changed", func([]store.Record) error { return nil })
	if err != nil {
		return Totals{}, err
	}
	if again != written {
		return Totals{}, ErrChanged
	}
	if err := c.CheckWhole(ctx); err != nil {
		return Totals{}, err
	}
	return written.Totals, file.end()
}

// A reading sums up the keys and versions of a cluster's records.
type reading struct {
	Totals
	digest [sha256.Size]byte
}

// read passes on every record that moves. It fails if a silo shows life meanwhile.
func (c Cluster) read(ctx context.Context, stopped *membership.Stopped, step string, take func([]store.Record) error) (r reading, _ error) {
	areas, err := c.areas(ctx)
	if err != nil {
		return r, err
	}
	digest, watched := sha256.New(), time.Now()
	var text []byte
	for records, err := range c.walk(ctx, areas) {
		if err == nil {
			err = take(records)
		}
		if err == nil && time.Since(watched) >= watchEvery {
			watched, err = time.Now(), stopped.Check(ctx)
		}
		if err != nil {
			return r, err
		}
		for _, record := range records {
			text = binary.BigEndian.AppendUint64(appendField(text[:0], record.Key), uint64(record.Version))
			digest.Write(text)
		}
		r.add(records)
		c.report(step, r.Totals)
	}
	digest.Sum(r.digest[:0])
	return r, stopped.Check(ctx)
}

package postgres

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/granary/granary/store"
)

// guards stands for a group's guards where a batch's number is expected.
const guards = -1

// The ways to apply a group, which routines.sql describes. Each is right for any
// group that it is chosen for, and the quicker ones fall back on the first.
const (
	lockFirst = iota
	onePass
	loneWrite
)

// A step is an operation with the number of its batch.
type step struct {
	*store.Op
	batch int
}

// commitArgs returns a group as the arguments of the commit procedure.
func commitArgs(g store.Group) [][]byte {
	steps := inKeyOrder(g)
	var keyBytes, valueBytes int
	for _, s := range steps {
		keyBytes += len(s.Key)
		valueBytes += len(s.written())
	}
	n := len(steps)
	keys, values := newArray(pgtype.ByteaOID, n, keyBytes), newArray(pgtype.ByteaOID, n, valueBytes)
	kinds, batches := newArray(pgtype.Int4OID, n, 4*n), newArray(pgtype.Int4OID, n, 4*n)
	conditions, versions := newArray(pgtype.Int8OID, n, 8*n), newArray(pgtype.Int8OID, n, 8*n)
	for _, s := range steps {
		keys, values = addBytes(keys, s.Key), addBytes(values, s.written())
		kinds, batches = kinds.addInt32(int(s.Kind)), batches.addInt32(s.batch)
		conditions, versions = conditions.addInt64(uint64(s.If)), versions.addInt64(uint64(s.Version))
	}
	way, checkAt := choose(steps)
	return [][]byte{keys, kinds, conditions, versions, values, batches, int64Arg(way), int64Arg(checkAt)}
}

func (s step) written() []byte {
	if s.Kind != store.Put {
		return nil
	}
	return s.Value
}

// inKeyOrder returns the operations of g in the order in which all commits lock,
// without the checks that cannot fail.
func inKeyOrder(g store.Group) []step {
	steps := make([]step, 0, len(g.Guards)+len(g.Batches))
	add := func(ops []store.Op, batch int) {
		for i := range ops {
			if op := &ops[i]; op.Kind != store.Check || op.If != store.Any {
				steps = append(steps, step{op, batch})
			}
		}
	}
	add(g.Guards, guards)
	for i, batch := range g.Batches {
		add(batch, i)
	}
	slices.SortFunc(steps, func(a, b step) int { return strings.Compare(a.Key, b.Key) })
	return steps
}

// choose returns the quickest way that can apply steps, and the place of the one
// check that the quick ways allow, counted from 1, or 0.
func choose(steps []step) (way, checkAt int) {
	for i, s := range steps {
		switch {
		case s.Kind != store.Put && s.If == store.Absent: // it has no row to lock, and makes none
			return lockFirst, 0
		case s.Kind != store.Check:
			continue
		case checkAt != 0:
			return lockFirst, 0
		default:
			checkAt = i + 1
		}
	}
	if len(steps) == 2 && checkAt == 1 {
		if s := steps[1]; s.Kind == store.Put && s.If != store.Absent && s.If != store.Any {
			return loneWrite, checkAt
		}
	}
	return onePass, checkAt
}

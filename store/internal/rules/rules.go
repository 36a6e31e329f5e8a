// Package rules holds what the back ends share: their limits, and the checks
// that make them all refuse the same requests in the same words.
package rules

import (
	"fmt"
	"iter"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

// The limits of every built-in back end. A value has room for 16 MiB of state
// and its envelope, and a group for at least one such value.
const (
	keyBytes   = 2 << 10
	valueBytes = 16<<20 + 64<<10
	groupOps   = 4096
	groupBytes = 32 << 20
)

// Limits returns the limits that this package enforces.
func Limits() store.Limits {
	return store.Limits{KeyBytes: keyBytes, ValueBytes: valueBytes, GroupOps: groupOps, GroupBytes: groupBytes}
}

// CheckKeys reports why keys cannot be passed to Get.
func CheckKeys(keys []string) error {
	if len(keys) > groupOps {
		return invalid("%d keys in one read; the limit is %d", len(keys), groupOps)
	}
	for _, key := range keys {
		if err := checkKey(key); err != nil {
			return err
		}
	}
	return nil
}

// CheckRange reports why r cannot be passed to Scan.
func CheckRange(r store.Range) error {
	if r.Limit <= 0 {
		return invalid("the limit of a scan is %d; it must be positive", r.Limit)
	}
	if r.Bytes < 0 {
		return invalid("the budget of a scan is %d bytes; it must not be negative", r.Bytes)
	}
	return nil
}

// CheckGroup reports why g cannot be passed to Commit.
func CheckGroup(g store.Group) error {
	var ops, bytes int
	for op := range each(g) {
		if err := checkOp(op); err != nil {
			return err
		}
		ops++
		bytes += len(op.Key) + len(op.Value)
	}
	for i := range g.Guards {
		if guard := &g.Guards[i]; guard.Kind != store.Check {
			return invalid("the guard on key %s writes; a guard may only check", ident.Printable(guard.Key))
		}
	}
	if ops > groupOps {
		return invalid("%d operations in one commit; the limit is %d", ops, groupOps)
	}
	if bytes > groupBytes {
		return invalid("%d bytes in one commit; the limit is %d", bytes, groupBytes)
	}

	written := make(map[string]bool, ops)
	for op := range each(g) {
		writes := op.Kind != store.Check
		if wrote, seen := written[op.Key]; seen && (wrote || writes) {
			return invalid("key %s is written, and appears twice in the commit", ident.Printable(op.Key))
		}
		written[op.Key] = writes
	}
	return nil
}

func each(g store.Group) iter.Seq[*store.Op] {
	return func(yield func(*store.Op) bool) {
		for i := range g.Guards {
			if !yield(&g.Guards[i]) {
				return
			}
		}
		for _, batch := range g.Batches {
			for i := range batch {
				if !yield(&batch[i]) {
					return
				}
			}
		}
	}
}

func checkOp(op *store.Op) error {
	switch {
	case op.Kind > store.Delete:
		return invalid("the operation on key %s has the unknown kind %d", ident.Printable(op.Key), op.Kind)
	case len(op.Value) > valueBytes:
		return invalid("the value of key %s has %d bytes; the limit is %d", ident.Printable(op.Key), len(op.Value), valueBytes)
	case op.Kind == store.Put && (op.Version == store.Absent || op.Version == store.Any):
		return invalid("the put of key %s has no version; use store.NewVersion", ident.Printable(op.Key))
	}
	return checkKey(op.Key)
}

func checkKey(key string) error {
	if len(key) > keyBytes {
		return invalid("key %s has %d bytes; the limit is %d", ident.Printable(key), len(key), keyBytes)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", store.ErrInvalid, fmt.Sprintf(format, args...))
}

// Package directory lets a grain type record its activations in a database,
// in place of the directory that silos keep in memory. Any database with
// compare-and-set will do. Package directorytest checks an implementation.
package directory

import (
	"context"

	"github.com/granary/granary/internal/ident"
)

// GrainID is the same type as granary.GrainID. Its Type has up to 128 bytes. Its Key
// has up to 1,061, may be empty, and need not be text: compare both as bytes.
type GrainID = ident.GrainID

// An Entry says which silo has claimed a grain. The zero Entry means none.
type Entry struct {
	// Silo is a silo's ID, of up to 512 bytes.
	Silo string
	// Token tells one silo's entries apart. It fits a signed 64-bit column.
	Token uint64
}

// A Directory holds one entry for each grain of each cluster. It needs to know
// nothing of which silos are alive: silos replace the entries of dead ones.
//
// It must be safe for concurrent use, and linearizable: every operation sees all
// swaps that returned before it began, from any process. An entry that expires,
// or is lost in a failover, lets its grain run twice. Both methods must return
// soon after ctx ends.
type Directory interface {
	// Get returns the grain's entry, or the zero Entry.
	Get(ctx context.Context, cluster string, grain GrainID) (Entry, error)

	// Swap replaces the grain's entry with next if it equals old in both fields,
	// and reports whether it did. A zero old inserts, and a zero next deletes.
	//
	// After an error the swap may have happened, or may still happen. It must
	// not happen twice, so do not retry one whose outcome is unknown.
	Swap(ctx context.Context, cluster string, grain GrainID, old, next Entry) (bool, error)
}

// A Lister is a [Directory] that silos can sweep of the entries of dead silos.
// In any other, those stay until their grains are next used.
type Lister interface {
	Directory
	// List returns some entries of a cluster, of any type, and the cursor of the
	// rest. The empty cursor starts, and an empty next ends.
	List(ctx context.Context, cluster, cursor string) (entries map[GrainID]Entry, next string, err error)
}

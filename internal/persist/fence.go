package persist

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

// Fence deletes a silo's fence. Once it has returned nil, no write of that silo
// can land. It is idempotent, and makes one attempt.
func Fence(ctx context.Context, t store.Table, cluster string, silo ident.SiloID) error {
	f := fence{table: t, key: fenceKey(cluster, silo)}
	if err := f.remove(ctx); err != nil {
		return fmt.Errorf("deleting the write fence of silo %v: %w", silo, err)
	}
	return nil
}

// A fence is a record without a value, whose version guards a silo's commits.
type fence struct {
	table   store.Table
	key     string
	version store.Version
}

func (f *fence) guard() store.Op { return store.Op{Kind: store.Check, Key: f.key, If: f.version} }

// create tries only a few times, so that a broken store fails a start quickly.
// Each attempt has a version of its own: should one land after an eviction, it
// leaves a fence that guards nothing.
func (f *fence) create(ctx context.Context) error {
	const attempts = 6
	var pause backoff
	for n := 1; ; n++ {
		err := attempt(ctx, f.overwrite)
		if err == nil || errors.Is(err, store.ErrClosed) || n == attempts || !pause.wait(ctx) {
			return err
		}
	}
}

// overwrite takes the fence over from any earlier attempt that landed.
func (f *fence) overwrite(ctx context.Context) error {
	found, err := f.table.Get(ctx, f.key)
	if err != nil {
		return err
	}
	f.version = store.NewVersion()
	applied, err := store.Apply(ctx, f.table, store.Op{Kind: store.Put, Key: f.key, If: found[0].Version, Version: f.version})
	if err == nil && !applied {
		return errors.New("it changed while being created")
	}
	return err
}

// replaceAndRead shuts out every commit sent so far, then reads the versions of
// keys. intact reports whether the fence still stood when the last was read. It
// retries as [retry] does.
func (f *fence) replaceAndRead(ctx context.Context, keys []string) (versions []store.Version, intact bool, err error) {
	// Repeats send the same operation, so at most one of them ever applies.
	// Whether it was this one does not matter: on any reply, the old version
	// has gone for good.
	replace := store.Op{Kind: store.Put, Key: f.key, If: f.version, Version: store.NewVersion()}
	err = retry(ctx, func(ctx context.Context) error {
		_, err := store.Apply(ctx, f.table, replace)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	f.version = replace.Version

	// Large records take several reads. The fence comes last, and one that has
	// fallen never stands again, so if it stands then it stood throughout.
	for all := slices.Concat(keys, []string{f.key}); len(versions) < len(all); {
		err = retry(ctx, func(ctx context.Context) error {
			records, err := f.table.Get(ctx, all[len(versions):]...)
			if err != nil {
				return err
			}
			for _, r := range records {
				versions = append(versions, r.Version)
			}
			return nil
		})
		if err != nil {
			return nil, false, err
		}
	}
	return versions[:len(keys)], versions[len(keys)] == f.version, nil
}

func (f *fence) remove(ctx context.Context) error {
	_, err := store.Apply(ctx, f.table, store.Op{Kind: store.Delete, Key: f.key, If: store.Any})
	return err
}

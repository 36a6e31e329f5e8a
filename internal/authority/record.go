package authority

import (
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

const (
	recordFormat = 1
	// Roots are dropped by count, not by age, so that a silo with a wrong clock
	// cannot remove those in use.
	maxRoots = 8
	// maxAttempts bounds the writes of a silo that keeps losing the race.
	maxAttempts = 8
)

// A record is the stored form of the roots, oldest first.
type record struct {
	Format int          `json:"format"`
	Roots  []storedRoot `json:"roots"`
}

type storedRoot struct {
	Certificate []byte `json:"certificate"` // DER
	Seed        []byte `json:"seed"`        // of the Ed25519 key
}

// readRoots loads the roots, to which a silo first adds one if none is young. Of silos that
// race to add one, the conditional write lets one win, and the others read again.
func (a *Authority) readRoots(ctx context.Context) error {
	key := keyspace.Authority.Prefix(a.cluster)
	for range maxAttempts {
		found, err := a.control.Get(ctx, key)
		if err != nil {
			return err
		}
		var roots []root
		if found[0].Version != store.Absent {
			if roots, err = decodeRoots(found[0].Value); err != nil {
				return fmt.Errorf("its record in the store cannot be read: %w", err)
			}
			a.roots = roots
		} else if a.client {
			return errNoAuthority
		}
		now := a.now()
		if a.client || slices.ContainsFunc(roots, func(r root) bool { return r.canSign(now) && r.age(now) < rootRenewal }) {
			return nil
		}

		successor, err := newRoot(a.cluster, now)
		if err != nil {
			return err
		}
		roots = append(roots[max(0, len(roots)+1-maxRoots):], successor)
		applied, err := store.Apply(ctx, a.control, store.Op{
			Kind: store.Put, Key: key, If: found[0].Version, Value: encodeRoots(roots), Version: store.NewVersion(),
		})
		if err != nil {
			return err
		}
		if applied {
			a.roots = roots
			return nil
		}
	}
	return fmt.Errorf("other silos changed its record %d times in a row; check their clocks", maxAttempts)
}

func encodeRoots(roots []root) []byte {
	rec := record{Format: recordFormat}
	for _, r := range roots {
		rec.Roots = append(rec.Roots, storedRoot{r.cert.Raw, r.key.Seed()})
	}
	value, _ := json.Marshal(rec) // It cannot fail on these fields.
	return value
}

func decodeRoots(value []byte) ([]root, error) {
	var rec record
	err := json.Unmarshal(value, &rec)
	// Another format may also have other shapes, so it is the better explanation.
	if rec.Format != recordFormat && (err == nil || rec.Format != 0) {
		return nil, fmt.Errorf("it has format %d, and this build reads format %d", rec.Format, recordFormat)
	}
	if err != nil {
		return nil, err
	}
	roots := make([]root, len(rec.Roots))
	for i, stored := range rec.Roots {
		cert, err := x509.ParseCertificate(stored.Certificate)
		if err != nil {
			return nil, err
		}
		if len(stored.Seed) != ed25519.SeedSize {
			return nil, fmt.Errorf("a key has %d bytes, not %d", len(stored.Seed), ed25519.SeedSize)
		}
		key := ed25519.NewKeyFromSeed(stored.Seed)
		if !key.Public().(ed25519.PublicKey).Equal(cert.PublicKey) {
			return nil, errors.New("a key does not match its certificate")
		}
		roots[i] = root{cert, key}
	}
	return roots, nil
}

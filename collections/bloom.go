package collections

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/bloom"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
)

// A BloomFilter is a durable set of keys that takes about three bytes for each,
// and in return may claim to hold a key that was never added. It never denies one
// that was. It is safe for concurrent use.
//
// A filter grows by segments. Each full one adds its [FalsePositiveRate] to that
// of the whole.
type BloomFilter[K granary.Key] struct {
	grain bloomKeeperRef
	spec  bloomSpec
	// mistake is what is wrong with the options.
	mistake error
}

// A BloomOption sizes the segments of a [BloomFilter]. The first add stores the
// options, and from then until Clear a filter with others fails.
type BloomOption struct{ apply func(*bloomSpec) }

// SegmentCapacity sets how many keys a segment holds. The default is 100,000. A
// segment may take up to 1 MiB, which is 350,000 keys at the default rate.
func SegmentCapacity(keys int) BloomOption {
	return BloomOption{func(s *bloomSpec) { s.Capacity = keys }}
}

// FalsePositiveRate sets the share of absent keys that one full segment claims to
// hold, from 1e-15 to 0.5. The default is 0.00001.
func FalsePositiveRate(rate float64) BloomOption {
	return BloomOption{func(s *bloomSpec) { s.Rate = rate }}
}

// NewBloomFilter returns the filter with the given name, which is used through c.
// Some silo must host [Grains]. Options that are out of range fail each method.
func NewBloomFilter[K granary.Key](c granary.Caller, name string, options ...BloomOption) *BloomFilter[K] {
	kind, _ := ident.KindOf(reflect.TypeFor[K]())
	f := &BloomFilter[K]{
		grain: getBloomKeeper(c, name),
		spec:  bloomSpec{Kind: kind, Capacity: bloom.Default.Capacity, Rate: bloom.Default.Rate},
	}
	for _, option := range options {
		if option.apply == nil {
			f.mistake = errors.New("an option is zero")
			return f
		}
		option.apply(&f.spec)
	}
	_, f.mistake = f.spec.shape()
	return f
}

// Add adds a key durably. A key that the filter may already contain uses no
// capacity, so after any error it is safe to add it again.
func (f *BloomFilter[K]) Add(ctx context.Context, key K) error { return f.AddAll(ctx, key) }

// bloomKeysPerCall bounds how long a bulk add holds up the filter's other calls.
const bloomKeysPerCall = 4096

// AddAll adds any number of keys, some thousands to a commit. A key that is too
// long fails it before any is added. After another error some may have been.
func (f *BloomFilter[K]) AddAll(ctx context.Context, keys ...K) error {
	digests, err := f.digests(keys...)
	if err != nil {
		return err
	}
	begun := false
	for part := range slices.Chunk(digests, bloomKeysPerCall*digestBytes) {
		refusal, err := f.grain.Add(ctx, f.spec, part)
		if len(refusal) > 0 {
			err = fault.NotRun("%w", fault.Read(refusal, nil))
		}
		if err != nil {
			if begun {
				return fault.Ran(err)
			}
			return err
		}
		begun = true
	}
	return nil
}

// MayContain reports true for every key that was added, and for a few others.
func (f *BloomFilter[K]) MayContain(ctx context.Context, key K) (bool, error) {
	digest, err := f.digests(key)
	if err != nil {
		return false, err
	}
	return f.grain.MayContain(ctx, f.spec, digest)
}

// Clear empties the filter in one step, whatever options it was stored with, and
// then deletes its records. If it fails, repeat it to delete what is left.
func (f *BloomFilter[K]) Clear(ctx context.Context) error {
	if f.mistake != nil {
		return f.refuse(f.mistake)
	}
	return f.grain.Clear(ctx)
}

// digests hashes keys on the caller's side, so that the grain does less.
func (f *BloomFilter[K]) digests(keys ...K) ([]byte, error) {
	if f.mistake != nil {
		return nil, f.refuse(f.mistake)
	}
	digests := make([]byte, 0, len(keys)*digestBytes)
	for _, key := range keys {
		text := ident.FormatKey(f.spec.Kind, key)
		if len(text) > ident.MaxKeyBytes {
			if err := f.spec.Kind.Check(text); err != nil {
				return nil, f.refuse(err)
			}
		}
		digests = appendDigest(digests, bloom.Hash([]byte(text)))
	}
	return digests, nil
}

func (f *BloomFilter[K]) refuse(cause error) error {
	return fault.NotRun("collections: Bloom filter %s: %w", ident.Printable(f.grain.Key()), cause)
}

// A bloomSpec is what the users of one filter must agree on.
type bloomSpec struct {
	Kind     ident.KeyKind
	Capacity int
	Rate     float64
}

func (s bloomSpec) shape() (bloom.Shape, error) { return bloom.NewShape(s.Capacity, s.Rate) }

func (s bloomSpec) String() string {
	kind := "unknown"
	if kinds := [...]string{"string", "int64", "UUID", "Compound[int64]", "Compound[UUID]"}; int(s.Kind) < len(kinds) {
		kind = kinds[s.Kind]
	}
	return fmt.Sprintf("%s keys, SegmentCapacity(%d) and FalsePositiveRate(%g)", kind, s.Capacity, s.Rate)
}

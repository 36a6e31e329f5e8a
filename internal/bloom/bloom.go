// Package bloom holds the arithmetic of one Bloom filter segment. The hash, the
// choice of bits and their order in [Segment.Bytes] are part of the stored format.
package bloom

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"

	"github.com/bits-and-blooms/bitset"
	"github.com/twmb/murmur3"
)

const (
	// MaxBytes bounds a segment, so that it fits one record of any store.
	MaxBytes = 1 << 20
	// MinRate bounds the work for one key, at 50 bits.
	MinRate = 1e-15
)

// A Shape is the size of a segment. Take [Default], or make one with [NewShape].
type Shape struct {
	Capacity int     // keys in a full segment
	Rate     float64 // of false positives in a full segment
	Bits     int     // a multiple of 8
	Hashes   int     // bits set for each key
}

// Default is what NewShape(100_000, 0.00001) returns.
var Default = Shape{Capacity: 100_000, Rate: 0.00001, Bits: 2_396_272, Hashes: 17}

// NewShape sizes a segment to hold capacity keys at the given false-positive rate.
func NewShape(capacity int, rate float64) (Shape, error) {
	if capacity < 1 {
		return Shape{}, fmt.Errorf("a segment's capacity must be at least 1, not %d", capacity)
	}
	if inRange := rate >= MinRate && rate <= 0.5; !inRange { // NaN is in no range
		return Shape{}, fmt.Errorf("a false-positive rate must be from %g to 0.5, not %g", MinRate, rate)
	}
	hashes := -math.Log2(rate)
	size := math.Ceil(float64(capacity) * hashes / math.Ln2 / 8)
	if size > MaxBytes {
		return Shape{}, fmt.Errorf("a segment of %d keys at a false-positive rate of %g takes %.0f bytes, over the limit of %d; lower the capacity",
			capacity, rate, size, MaxBytes)
	}
	return Shape{Capacity: capacity, Rate: rate, Bits: 8 * int(size), Hashes: int(math.Round(hashes))}, nil
}

// A Digest is all that a segment of any shape needs of a key: two 64-bit hashes.
// One 32-bit hash would not do, since 100,000 keys take 0.000023 of its values.
type Digest [2]uint64

// Hash returns the 128-bit Murmur3 of key, in its x64 variant with seed 0.
func Hash(key []byte) Digest {
	h1, h2 := murmur3.Sum128(key)
	return Digest{h1, h2}
}

// A Segment is a Bloom filter of fixed size. It does not count its keys, and is
// not safe for concurrent change.
type Segment struct {
	shape Shape
	set   *bitset.BitSet
}

// NewSegment returns an empty segment.
func (s Shape) NewSegment() *Segment { return &Segment{s, bitset.New(uint(s.Bits))} }

// Load restores a segment of this shape from its [Segment.Bytes], which it copies.
func (s Shape) Load(data []byte) (*Segment, error) {
	if len(data) != s.Bits/8 {
		return nil, fmt.Errorf("a segment of %d bits takes %d bytes, not %d", s.Bits, s.Bits/8, len(data))
	}
	words := make([]uint64, 0, (len(data)+7)/8)
	for ; len(data) >= 8; data = data[8:] {
		words = append(words, binary.LittleEndian.Uint64(data))
	}
	if len(data) > 0 {
		var last [8]byte
		copy(last[:], data)
		words = append(words, binary.LittleEndian.Uint64(last[:]))
	}
	return &Segment{s, bitset.FromWithLength(uint(s.Bits), words)}, nil
}

// Add sets the bits of a key.
func (s *Segment) Add(d Digest) {
	for i := range s.shape.Hashes {
		s.set.Set(s.shape.Bit(d, i))
	}
}

// Has reports whether all the bits of a key are set, as they are once it was added.
func (s *Segment) Has(d Digest) bool {
	for i := range s.shape.Hashes {
		if !s.set.Test(s.shape.Bit(d, i)) {
			return false
		}
	}
	return true
}

// Bytes returns a copy of the bits: bit n has the value 1<<(n%8) in byte n/8.
func (s *Segment) Bytes() []byte {
	words := s.set.Words()
	data := make([]byte, 0, 8*len(words))
	for _, word := range words {
		data = binary.LittleEndian.AppendUint64(data, word)
	}
	return data[:s.shape.Bits/8]
}

// Bit returns the i-th bit of a key. Double hashing alone has only Bits² patterns,
// which spoils the rate of a small segment, so each step is scrambled first.
func (s Shape) Bit(d Digest, i int) uint {
	x := d[0] + uint64(i)*(d[1]|1)
	x = (x ^ x>>32) * 0x9e3779b97f4a7c15
	n, _ := bits.Mul64(x, uint64(s.Bits))
	return uint(n)
}

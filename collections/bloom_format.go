package collections

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/granary/granary/internal/bloom"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
)

// This file is a Bloom filter's stored format, which docs/bloom-filter.md describes.

const (
	bloomFormat    = 1
	bloomHeadBytes = 35
	bloomPageBytes = 4096
	digestBytes    = 16
)

var errBloomDamaged = errors.New("its records are damaged")

// bloomKeys is the prefix of one filter's keys.
type bloomKeys string

func newBloomKeys(j *persist.Journal, name string) bloomKeys {
	return bloomKeys(string(binary.BigEndian.AppendUint16([]byte(j.Prefix(keyspace.Bloom)), uint16(len(name)))) + name)
}

func (k bloomKeys) head() string { return string(k) + "h" }

func (k bloomKeys) log(n int) string {
	return string(binary.BigEndian.AppendUint16([]byte(k+"l"), uint16(n)))
}

func (k bloomKeys) page(segment, n int) string {
	return string(append(binary.BigEndian.AppendUint32([]byte(k+"p"), uint32(segment)), byte(n)))
}

// A bloomHead says which of a filter's records count.
type bloomHead struct {
	kind  ident.KeyKind
	shape bloom.Shape
	// sealed counts the full segments, and so is the number of the open one.
	sealed int
	// count is the keys in the open segment, and paged says that it has pages.
	count int
	paged bool
	logs  int
}

func (h bloomHead) spec() bloomSpec {
	return bloomSpec{Kind: h.kind, Capacity: h.shape.Capacity, Rate: h.shape.Rate}
}

// encode stores the bits and hashes too, so that they never depend on how some
// machine rounds a logarithm.
func (h bloomHead) encode() []byte {
	b := append(make([]byte, 0, bloomHeadBytes), bloomFormat, byte(h.kind), 0)
	if h.paged {
		b[2] = 1
	}
	b = binary.BigEndian.AppendUint64(b, math.Float64bits(h.shape.Rate))
	for _, n := range h.numbers() {
		b = binary.BigEndian.AppendUint32(b, uint32(*n))
	}
	return b
}

func (h *bloomHead) numbers() [6]*int {
	return [...]*int{&h.shape.Capacity, &h.shape.Bits, &h.shape.Hashes, &h.sealed, &h.count, &h.logs}
}

func parseBloomHead(b []byte) (h bloomHead, err error) {
	if len(b) > 0 && b[0] > bloomFormat {
		return h, fmt.Errorf("it is stored in format %d, which needs a newer Granary", b[0])
	}
	if len(b) != bloomHeadBytes {
		return h, fmt.Errorf("%w: the head has %d bytes", errBloomDamaged, len(b))
	}
	h.kind, h.paged, h.shape.Rate = ident.KeyKind(b[1]), b[2] != 0, math.Float64frombits(binary.BigEndian.Uint64(b[3:]))
	for i, n := range h.numbers() {
		*n = int(binary.BigEndian.Uint32(b[11+4*i:]) & math.MaxInt32)
	}
	if s := h.shape; s.Bits == 0 || s.Bits%8 != 0 || s.Bits > 8*bloom.MaxBytes || s.Hashes == 0 || s.Hashes > 64 ||
		h.count >= s.Capacity || h.logs > bloomLogRecords {
		return h, fmt.Errorf("%w: the head is out of range", errBloomDamaged)
	}
	return h, nil
}

func appendDigest(b []byte, d bloom.Digest) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, d[0]), d[1])
}

func parseDigests(b []byte) ([]bloom.Digest, error) {
	if len(b)%digestBytes != 0 {
		return nil, fmt.Errorf("%d bytes are no whole number of digests", len(b))
	}
	digests := make([]bloom.Digest, 0, len(b)/digestBytes)
	for ; len(b) > 0; b = b[digestBytes:] {
		digests = append(digests, bloom.Digest{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])})
	}
	return digests, nil
}

// readJoined returns the values of records that must exist, end to end.
func readJoined(ctx context.Context, j *persist.Journal, keys []string) (joined []byte, err error) {
	records, err := j.Get(ctx, keys...)
	for _, r := range records {
		if len(r.Value) == 0 {
			return nil, fmt.Errorf("%w: one is missing", errBloomDamaged)
		}
		joined = append(joined, r.Value...)
	}
	return joined, err
}

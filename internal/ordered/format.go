package ordered

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// This file is the stored format, which docs/collections.md describes.

const (
	// MaxNameBytes bounds a list's name, so that its longest key fits any store.
	MaxNameBytes = 512
	// SumBytes is the length of the fingerprint that starts a value which is not a key.
	SumBytes = 16

	idBytes       = 8
	checksumBytes = 4
	format        = 1
)

var (
	errDamaged = errors.New("a stored record is damaged")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// seal returns the record that holds payload.
func seal[P string | []byte](payload P) []byte {
	record := make([]byte, checksumBytes+1, checksumBytes+1+len(payload))
	record[checksumBytes] = format
	record = append(record, payload...)
	binary.BigEndian.PutUint32(record, crc32.Checksum(record[checksumBytes:], castagnoli))
	return record
}

// unseal returns the payload of a record, which must have at least size bytes.
func unseal(record []byte, size int) ([]byte, error) {
	if len(record) <= checksumBytes || binary.BigEndian.Uint32(record) != crc32.Checksum(record[checksumBytes:], castagnoli) {
		return nil, fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	if found := record[checksumBytes]; found != format {
		return nil, fmt.Errorf("a newer Granary wrote a record in format %d; this one reads format %d", found, format)
	}
	payload := record[checksumBytes+1:]
	if len(payload) < size {
		return nil, fmt.Errorf("%w: it is too short", errDamaged)
	}
	return payload, nil
}

// A header is all that a list keeps in memory, beside its filter.
type header struct {
	first    uint64 // the lowest id since the list was last cleared
	next     uint64 // the id of the next entry
	count    uint64
	largest  uint64   // no stored value is longer, which bounds what a group of changes reads
	sweeping bool     // records from before first may remain
	writers  []writer // none until the first add
}

// The fixed parts of a header, and of each writer in it.
const (
	headerBytes = 4*8 + 1
	writerBytes = idBytes + 4
)

func (h header) encode() []byte {
	b := make([]byte, 0, 256)
	for _, n := range [...]uint64{h.first, h.next, h.count, h.largest} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	var sweeping byte
	if h.sweeping {
		sweeping = 1
	}
	b = append(b, sweeping)
	for _, w := range h.writers {
		b = binary.BigEndian.AppendUint64(b, w.last)
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(w.holds))), w.holds...)
	}
	return seal(b)
}

func decodeHeader(record []byte) (header, error) {
	b, err := unseal(record, headerBytes)
	if err != nil {
		return header{}, err
	}
	field := func(i int) uint64 { return binary.BigEndian.Uint64(b[8*i:]) }
	h := header{field(0), field(1), field(2), field(3), b[headerBytes-1] != 0, nil}
	for b = b[headerBytes:]; len(b) > 0; {
		if len(b) < writerBytes || uint64(len(b)-writerBytes) < uint64(binary.BigEndian.Uint32(b[idBytes:])) {
			return header{}, fmt.Errorf("%w: the header ends within a type", errDamaged)
		}
		end := writerBytes + int(binary.BigEndian.Uint32(b[idBytes:]))
		h.writers, b = append(h.writers, writer{string(b[writerBytes:end]), field(0)}), b[end:]
	}
	return h, nil
}

// headerKey is the key of a list's header, and starts all its other keys.
func headerKey(prefix, name string) string {
	return prefix + string([]byte{byte(len(name) >> 8), byte(len(name))}) + name
}

// An era starts the keys of all that was added since one clearing.
type era string

func eraOf(headerKey string, first uint64) era { return era(headerKey + idText(first)) }

func (e era) entry(id uint64) string   { return string(e) + "e" + idText(id) }
func (e era) segment(n int) string     { return string(e) + "f" + string([]byte{byte(n)}) }
func (e era) member(key string) string { return string(e) + "k" + key }
func (e era) sums(value string) string { return string(e) + "v" + value[:SumBytes] }

func (e era) sum(value string, id uint64) string {
	return string(e) + "v" + value[:SumBytes] + idText(id)
}

func idText(id uint64) string {
	var b [idBytes]byte
	binary.BigEndian.PutUint64(b[:], id)
	return string(b[:])
}

// idOf returns the id that ends the key of an entry or a sum.
func idOf(key string) uint64 { return binary.BigEndian.Uint64([]byte(key[len(key)-idBytes:])) }

package persist

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
)

// This file is the stored format, which docs/storage-format.md describes.

func fenceKey(cluster string, silo ident.SiloID) string {
	return keyspace.Fences.Prefix(cluster) + silo.String()
}

// stateKey returns the key of a state's record. Lengths, where escapes could
// double a key's size, keep any key within what every store accepts.
func stateKey(prefix string, id ident.GrainID, name string) (string, error) {
	switch {
	case len(id.Key) > ident.MaxKeyTextBytes:
		return "", fmt.Errorf("the key has %d bytes; the limit is %d", len(id.Key), ident.MaxKeyTextBytes)
	case len(id.Type) > ident.MaxNameBytes || len(name) > ident.MaxNameBytes:
		return "", fmt.Errorf("a name has %d bytes; the limit is %d", max(len(id.Type), len(name)), ident.MaxNameBytes)
	}
	typeLength := [...]byte{byte(len(id.Type))}
	keyLength := [...]byte{byte(len(id.Key) >> 8), byte(len(id.Key))}
	return prefix + string(typeLength[:]) + id.Type + string(keyLength[:]) + id.Key + name, nil
}

// typePrefix starts the state keys of one grain type, as [stateKey] makes them.
func typePrefix(prefix, grainType string) string {
	return prefix + string([]byte{byte(len(grainType))}) + grainType
}

// splitStateKey takes apart what follows the [typePrefix] in a state's key.
func splitStateKey(rest string) (grainKey, name string, ok bool) {
	if len(rest) < 2 {
		return "", "", false
	}
	end := 2 + int(rest[0])<<8 + int(rest[1])
	if end > len(rest) {
		return "", "", false
	}
	return rest[2:end], rest[end:], true
}

// An envelope is a checksum of all that follows it, a format number, tagged
// parts, and the payload. Parts are for what describes a payload. This code
// knows two: its index entries and its shape.
const (
	checksumBytes  = 4
	envelopeFormat = 1
	endOfParts     = 0
	entriesTag     = 1
	shapeTag       = 2
	envelopeBytes  = checksumBytes + 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal appends r, in its envelope, to the empty slice record.
func seal(record []byte, r Record) []byte {
	record = append(record, 0, 0, 0, 0, envelopeFormat)
	if len(r.Entries) > 0 {
		record = append(binary.AppendUvarint(append(record, entriesTag), uint64(len(r.Entries))), r.Entries...)
	}
	if r.Shape > 0 {
		record = append(record, shapeTag, 1, r.Shape)
	}
	record = append(append(record, endOfParts), r.Value...)
	binary.BigEndian.PutUint32(record, crc32.Checksum(record[checksumBytes:], castagnoli))
	return record
}

// unseal opens a record, leaving its version unset. It refuses one with an unknown
// part, since the next write would drop it.
func unseal(record []byte) (r Record, err error) {
	if len(record) < envelopeBytes {
		return r, errors.New("the record is damaged: it is shorter than an envelope")
	}
	if binary.BigEndian.Uint32(record) != crc32.Checksum(record[checksumBytes:], castagnoli) {
		return r, errors.New("the record is damaged: its checksum does not match")
	}
	if format := record[checksumBytes]; format != envelopeFormat {
		return r, fmt.Errorf("a newer Granary wrote the record in format %d; this one reads format %d", format, envelopeFormat)
	}
	rest := record[checksumBytes+1:]
	if rest[0] == entriesTag {
		length, n := binary.Uvarint(rest[1:])
		if n <= 0 || length == 0 || length >= uint64(len(rest)-1-n) {
			return r, errors.New("the record is damaged: its index entries have an impossible length")
		}
		r.Entries, rest = rest[1+n:][:length], rest[1+n:][length:]
	}
	if len(rest) > 3 && rest[0] == shapeTag && rest[1] == 1 && rest[2] > 0 {
		r.Shape, rest = rest[2], rest[3:]
	}
	if rest[0] != endOfParts {
		return Record{}, fmt.Errorf("a newer Granary wrote the record with a part (tag %d) that this one cannot keep", rest[0])
	}
	r.Value = rest[1:]
	return r, nil
}

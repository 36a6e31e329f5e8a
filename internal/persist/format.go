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

// An envelope is a checksum of all that follows it, a format number, tagged
// parts, and the payload. Parts are for what describes a payload, such as its
// index entries or its shape. This code writes none.
const (
	checksumBytes  = 4
	envelopeFormat = 1
	endOfParts     = 0
	envelopeBytes  = checksumBytes + 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal appends payload, in its envelope, to the empty slice buffer.
func seal(buffer, payload []byte) []byte {
	record := append(append(buffer, 0, 0, 0, 0, envelopeFormat, endOfParts), payload...)
	binary.BigEndian.PutUint32(record, crc32.Checksum(record[checksumBytes:], castagnoli))
	return record
}

// unseal returns the payload of record. It refuses a record with any part,
// since the next write would drop it.
func unseal(record []byte) ([]byte, error) {
	if len(record) < envelopeBytes {
		return nil, errors.New("the record is damaged: it is shorter than an envelope")
	}
	if binary.BigEndian.Uint32(record) != crc32.Checksum(record[checksumBytes:], castagnoli) {
		return nil, errors.New("the record is damaged: its checksum does not match")
	}
	switch format, tag := record[checksumBytes], record[checksumBytes+1]; {
	case format != envelopeFormat:
		return nil, fmt.Errorf("a newer Granary wrote the record in format %d; this one reads format %d", format, envelopeFormat)
	case tag != endOfParts:
		return nil, fmt.Errorf("a newer Granary wrote the record with a part (tag %d) that this one cannot keep", tag)
	}
	return record[envelopeBytes:], nil
}

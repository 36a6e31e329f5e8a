package persist

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

func TestStoredFormat(t *testing.T) {
	withSilo(t, func(t *testing.T, s *silo) {
		s.write("ada", store.Absent, "hi")
		state, fence := s.stored(keyspace.States)[0], s.stored(keyspace.Fences)[0]
		if state.Key != "test\x00s\x07Account\x00\x03adastate" || string(state.Value) != "\x91\xde\x4f\x6f\x01\x00hi" || fence.Key != "test\x00fhost:1#1" {
			t.Fatalf("stored %q = %q, and the fence %q", state.Key, state.Value, fence.Key)
		}
	})
}

func TestStateKeysAreDistinctAndFit(t *testing.T) {
	name := strings.Repeat("n", ident.MaxNameBytes)
	keys := []string{"", "a", "A", "aa", "a\x00", "\x00", "\x00\x01a", "7", "007", "a/b", "\xff",
		strings.Repeat("\x00", 256), strings.Repeat("\x00", ident.MaxKeyTextBytes)}
	names := []string{"a", "aa", name}
	seen := map[string]bool{}
	for _, grainType := range names {
		for _, key := range keys {
			for _, state := range names {
				got, err := stateKey(keyspace.States.Prefix(name), ident.GrainID{Type: grainType, Key: key}, state)
				if err != nil || seen[got] || len(got) > 2<<10 {
					t.Fatalf("%q, %q, %q: %d bytes, seen before: %v, %v", grainType, key, state, len(got), seen[got], err)
				}
				seen[got] = true
			}
		}
	}
}

func checksummed(rest string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, crc32.Checksum([]byte(rest), castagnoli)), rest...)
}

func TestBadEnvelopeFailsOnlyItsGrain(t *testing.T) {
	for want, record := range map[string][]byte{
		"shorter":  nil,
		"checksum": []byte("some other program's value"),
		"format 2": checksummed("\x02\x00payload"),
		"tag 2":    checksummed("\x01\x01\x01e\x02\x03abc\x00payload"),
		"length":   checksummed("\x01\x01\x03abc"),
	} {
		withSilo(t, func(t *testing.T, s *silo) {
			s.write("good", store.Absent, "v")
			key, _ := stateKey(s.states, grain("bad"), "ledger")
			_, err := store.Apply(t.Context(), s.shared.Data(), store.Op{Kind: store.Put, Key: key, Value: record, Version: 1})
			must(t, err)
			_, err = s.Load(t.Context(), grain("bad"), "state", "ledger")
			mustSay(t, err, want, "Account/bad", "ledger")
			s.expect("good", "v")
		})
	}
}

func FuzzEnvelope(f *testing.F) {
	f.Add([]byte{}, uint(0))
	f.Add([]byte("payload"), uint(70))
	f.Fuzz(func(t *testing.T, data []byte, bit uint) {
		if r, err := unseal(data); err == nil && !bytes.Equal(seal(nil, r), data) {
			t.Fatal("a rewrite would lose part of the record")
		}
		half := data[:len(data)/2]
		record := seal(nil, Record{Entries: half, Shape: uint8(bit), Value: data})
		if r, err := unseal(record); err != nil || !bytes.Equal(r.Entries, half) || r.Shape != uint8(bit) || !bytes.Equal(r.Value, data) {
			t.Fatalf("got %q, %v", r.Value, err)
		}
		record[bit/8%uint(len(record))] ^= 1 << (bit % 8)
		if _, err := unseal(record); err == nil {
			t.Fatal("a flipped bit went unnoticed")
		}
	})
}

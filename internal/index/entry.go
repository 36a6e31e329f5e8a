package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

// An entry says that a grain has a value in an index. In memory and in a listing
// it is the index's root node followed by the value's code.
//
// In the store it is one row, keyed by node, code and grain key, unless the code is
// too long for that. Then it is cut into pieces, and each but the last has a row
// that leads to a further node, named by a hash of the way there. Every grain has
// its own rows all along that way, so writers share nothing, and a reader meets
// values of any length in their exact order.
const (
	nodeBytes = 16
	// pieceBytes leaves room in 2 KiB for the longest cluster name and grain key.
	pieceBytes = 768
	// rowsMax lets one batch delete all of a state's rows and put as many.
	rowsMax = 500
)

// The first byte of a node.
const (
	plainRoot byte = iota
	uniqueRoot
	innerNode
)

func childOf(node, piece string) string { return nodeOf(innerNode, node+piece) }

// A row is one record of an entry.
type row struct {
	key string
	// piece is the length of the code's last piece, or 0 in a row that leads on.
	piece int
	// claims is the entry, if this is the row that makes its value unique. Such a
	// row has the grain's key in its value, so that two grains would collide.
	claims string
}

// rowsOf returns the rows of a grain's entries, sorted by key.
func rowsOf(rows []row, prefix, grainKey string, entries []string) []row {
	for _, entry := range entries {
		node, code := entry[:nodeBytes], entry[nodeBytes:]
		for ; len(code) > pieceBytes; code = code[pieceBytes:] {
			rows = append(rows, row{key: prefix + node + code[:pieceBytes] + grainKey})
			node = childOf(node, code[:pieceBytes])
		}
		if entry[0] == uniqueRoot {
			rows = append(rows, row{prefix + node + code, len(code), entry})
		} else {
			rows = append(rows, row{key: prefix + node + code + grainKey, piece: len(code)})
		}
	}
	slices.SortFunc(rows, compareRows)
	return slices.Compact(rows)
}

func compareRows(a, b row) int { return strings.Compare(a.key, b.key) }

func (r row) put(grainKey string, version store.Version) store.Op {
	op := store.Op{Kind: store.Put, Key: r.key, If: store.Any, Value: binary.AppendUvarint(nil, uint64(r.piece)), Version: version}
	if r.claims != "" {
		op.If, op.Value = store.Absent, append(op.Value, grainKey...)
	}
	return op
}

var errDamagedRow = errors.New("the store holds a damaged index entry")

// readRow takes apart a row, given its key after the node.
func readRow(key string, value []byte) (piece, grainKey string, leadsOn bool, err error) {
	length, n := binary.Uvarint(value)
	if leadsOn = length == 0; leadsOn {
		length = pieceBytes
	}
	if n <= 0 || length > uint64(len(key)) {
		return "", "", false, errDamagedRow
	}
	return key[:length], key[length:] + string(value[n:]), leadsOn, nil
}

// holderOf returns the key of the grain that a stored claim belongs to.
func holderOf(claim store.Record) string {
	_, n := binary.Uvarint(claim.Value)
	return string(claim.Value[max(n, 0):])
}

// A change takes the store from one set of a grain's entries to another.
type change struct {
	ops []store.Op
	// claims are the rows that it needs to find absent.
	claims []row
}

func changeOf(prefix, grainKey string, from, to []string, version store.Version) (c change) {
	if slices.Equal(from, to) {
		return c
	}
	var room [2][4]row
	before, after := rowsOf(room[0][:0], prefix, grainKey, from), rowsOf(room[1][:0], prefix, grainKey, to)
	c.ops = make([]store.Op, 0, len(before)+len(after))
	for _, r := range before {
		if _, stays := slices.BinarySearchFunc(after, r, compareRows); !stays {
			c.ops = append(c.ops, store.Op{Kind: store.Delete, Key: r.key, If: store.Any})
		}
	}
	for _, r := range after {
		if _, stays := slices.BinarySearchFunc(before, r, compareRows); stays {
			continue
		}
		c.ops = append(c.ops, r.put(grainKey, version))
		if r.claims != "" {
			c.claims = append(c.claims, r)
		}
	}
	return c
}

func keysOf(rows []row) []string {
	keys := make([]string, len(rows))
	for i, r := range rows {
		keys[i] = r.key
	}
	return keys
}

// tidy sorts entries and drops repeats, and refuses too many.
func tidy(entries []string) ([]string, error) {
	slices.Sort(entries)
	entries = slices.Compact(entries)
	rows := 0
	for _, entry := range entries {
		rows += (len(entry) - nodeBytes + pieceBytes - 1) / pieceBytes
	}
	if rows > rowsMax {
		return nil, fmt.Errorf("its indexes have %d values, counting a long one once for each %d bytes; the limit is %d", rows, pieceBytes, rowsMax)
	}
	return entries, nil
}

// A listing is what a state's envelope says about its entries.
type listing struct {
	// written is the version that the grain gave the record. A filler that adds
	// entries gives the record another, and keeps this.
	written store.Version
	entries []string
}

func (l listing) encode() []byte {
	if len(l.entries) == 0 {
		return nil
	}
	return l.encodeAlways()
}

// encodeAlways keeps the version written even with no entries.
func (l listing) encodeAlways() []byte {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 64), uint64(l.written))
	for _, entry := range l.entries {
		b = append(binary.AppendUvarint(b, uint64(len(entry))), entry...)
	}
	return b
}

var errDamagedListing = errors.New("the record is damaged: its list of index entries cannot be read")

func listingOf(record persist.Record) (listing, error) {
	b := record.Entries
	if len(b) == 0 {
		return listing{written: record.Version}, nil
	}
	if len(b) < 8 {
		return listing{}, errDamagedListing
	}
	l := listing{written: store.Version(binary.BigEndian.Uint64(b))}
	for b = b[8:]; len(b) > 0; {
		length, n := binary.Uvarint(b)
		if n <= 0 || length <= nodeBytes || length > uint64(len(b)-n) {
			return listing{}, errDamagedListing
		}
		l.entries, b = append(l.entries, string(b[n:][:length])), b[n:][length:]
	}
	return l, nil
}

package store

import "cmp"

// DefaultScanBytes is the budget of a [Range] that sets none.
const DefaultScanBytes = 4 << 20

// A Range selects the keys k with From <= k < Before.
type Range struct {
	From string
	// Before, if empty, sets no upper bound.
	Before string
	// Reverse starts at the highest key.
	Reverse bool
	// Limit is the most records to return, and must be positive.
	Limit int
	// Bytes ends a scan with the record that brings the sum of its keys and values
	// to this or more, so even the largest record can be read. Zero means
	// [DefaultScanBytes].
	Bytes int
}

// Prefix returns the range of the keys that start with prefix.
func Prefix(prefix string, limit int) Range {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return Range{From: prefix, Before: prefix[:i] + string([]byte{prefix[i] + 1}), Limit: limit}
		}
	}
	return Range{From: prefix, Limit: limit}
}

// Budget returns Bytes, or its default.
func (r Range) Budget() int { return cmp.Or(r.Bytes, DefaultScanBytes) }

// Full reports whether a scan of r stops once it has so many records and bytes.
func (r Range) Full(records, bytes int) bool { return records >= r.Limit || bytes >= r.Budget() }

// Rest takes what a scan of r returned. If the limit or the budget stopped that
// scan, more is true and rest is the part of r still to read, which may prove empty.
func (r Range) Rest(scanned []Record) (rest Range, more bool) {
	bytes := 0
	for _, record := range scanned {
		bytes += record.Size()
	}
	if len(scanned) == 0 || !r.Full(len(scanned), bytes) {
		return r, false
	}
	last := scanned[len(scanned)-1].Key
	if r.Reverse {
		r.Before = last
		return r, last != "" // nothing precedes the empty key, and as a bound it is none
	}
	r.From = last + "\x00"
	return r, true
}

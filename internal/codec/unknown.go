package codec

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/tinylib/msgp/msgp"

	"github.com/granary/granary/internal/ident"
)

// Unknown holds the fields of a stored value that its type does not know. It
// is a tree in the shape of the value, with only the branches that lead to
// such fields; pointers add no level. Nil is the empty tree.
//
// The owner of a field is identified by struct fields and map keys. An item
// of a slice or array has no name, so it is identified by its known content.
// A field is never given to another item and never lost while its item may
// still be there: in doubt, the write is refused.
type Unknown struct {
	encoded []byte // of a struct: its own unknown names and values
	fields  int    // how many

	parts   map[int]*Unknown        // by the index of a struct's field, or of an item
	entries map[string]unknownEntry // of a map, by the encoding of the known key
	digests []digest                // of every item, once followed
}

type unknownEntry struct{ key, value *Unknown }

// A digest stands for the known content of an item.
type digest [sha256.Size]byte

func (u *Unknown) count() int {
	if u == nil {
		return 0
	}
	return u.fields
}

func (u *Unknown) part(i int) *Unknown {
	if u == nil {
		return nil
	}
	return u.parts[i]
}

func (u *Unknown) entry(key []byte) unknownEntry {
	if u == nil {
		return unknownEntry{}
	}
	return u.entries[string(key)]
}

func (u *Unknown) withField(encoded []byte) *Unknown {
	if u == nil {
		u = &Unknown{}
	}
	u.encoded = append(u.encoded, encoded...)
	u.fields++
	return u
}

func (u *Unknown) withPart(i int, part *Unknown) *Unknown {
	if part == nil {
		return u
	}
	if u == nil {
		u = &Unknown{}
	}
	if u.parts == nil {
		u.parts = map[int]*Unknown{}
	}
	u.parts[i] = part
	return u
}

func (u *Unknown) withEntry(key []byte, e unknownEntry) *Unknown {
	if e == (unknownEntry{}) {
		return u
	}
	if u == nil {
		u = &Unknown{entries: map[string]unknownEntry{}}
	}
	u.entries[string(key)] = e
	return u
}

// follow returns the tree for the n at p as it is now: fields have moved with
// their owners, and gone with them.
func (u *Unknown) follow(n *node, p unsafe.Pointer) (*Unknown, error) {
	if u == nil {
		return nil, nil
	}
	switch n.kind {
	case kindShared:
		return u.follow(n.elem, p)
	case kindPointer:
		if isNil(p) {
			return nil, nil
		}
		return u.follow(n.elem, *(*unsafe.Pointer)(p))
	case kindSlice, kindArray:
		return u.followItems(n, p)
	case kindMap:
		return u.followEntries(n, p)
	default:
		return u.followFields(n, p)
	}
}

func (u *Unknown) followFields(n *node, p unsafe.Pointer) (next *Unknown, _ error) {
	if u.fields > 0 {
		next = &Unknown{encoded: u.encoded, fields: u.fields}
	}
	for i, f := range n.fields {
		part, err := u.parts[i].follow(f.node, unsafe.Add(p, f.offset))
		if err != nil {
			return nil, at(f.path, err)
		}
		next = next.withPart(i, part)
	}
	return next, nil
}

func (u *Unknown) followEntries(n *node, p unsafe.Pointer) (next *Unknown, err error) {
	var key []byte
	for it, entry := n.mapAt(p).MapRange(), n.newEntry(); entry.next(it); {
		if key, err = encode(key[:0], n.key, entry.keyAt, nil, MaxBytes); err != nil {
			return nil, at("[key]", err)
		}
		unknown := u.entry(key)
		if unknown.value, err = unknown.value.follow(n.elem, entry.valueAt); err != nil {
			return nil, atKey(entry.key, err)
		}
		next = next.withEntry(key, unknown)
	}
	return next, nil
}

func (u *Unknown) followItems(n *node, p unsafe.Pointer) (next *Unknown, err error) {
	first, count := n.items(p)
	digests := make([]digest, count)
	var content []byte
	for i := range digests {
		e := encoder{limit: maxGrownBytes, sorted: true}
		if content, err = e.value(content[:0], n.elem, n.item(first, i), nil); err != nil {
			return nil, atIndex(i, err)
		}
		digests[i] = sha256.Sum256(content)
	}
	if u.digests == nil {
		// Just decoded: the items are in place, and their own lists need digests.
		for i := range count {
			part, err := u.parts[i].follow(n.elem, n.item(first, i))
			if err != nil {
				return nil, atIndex(i, err)
			}
			next = next.withPart(i, part)
		}
	} else if next, err = u.moveTo(digests); err != nil {
		return nil, err
	}
	if next != nil {
		next.digests = digests
	}
	return next, nil
}

// moveTo gives the unknown fields of each item to the one in digests that has
// its content. Items with equal content are taken to have kept their order.
func (u *Unknown) moveTo(digests []digest) (next *Unknown, _ error) {
	if len(digests) >= len(u.digests) && slices.Equal(digests[:len(u.digests)], u.digests) {
		return &Unknown{parts: u.parts}, nil // at most appended to
	}
	before, after := positions(u.digests), positions(digests)
	added := false
	for d, now := range after {
		added = added || len(now) > len(before[d])
	}
	for i, d := range u.digests {
		was, now := before[d], after[d]
		if was[0] != i {
			continue // its group is done
		}
		owner := slices.IndexFunc(was, func(i int) bool { return u.parts[i] != nil })
		if owner < 0 {
			continue
		}
		differs := func(i int) bool { return !u.parts[i].equal(u.parts[was[0]]) }
		switch {
		case len(now) < len(was) && added:
			return nil, u.refuse(was[owner], "was changed, or removed while another was added")
		case len(now) > len(was), len(now) > 0 && len(now) < len(was) && slices.ContainsFunc(was, differs):
			return nil, u.refuse(was[owner], "cannot be told from another with the same known fields")
		}
		for j, position := range now {
			next = next.withPart(position, u.parts[was[j]])
		}
	}
	return next, nil
}

func positions(digests []digest) map[digest][]int {
	m := make(map[digest][]int, len(digests))
	for i, d := range digests {
		m[d] = append(m[d], i)
	}
	return m
}

func (u *Unknown) equal(other *Unknown) bool {
	if u == nil || other == nil {
		return u == other
	}
	return slices.Equal(u.encoded, other.encoded) &&
		maps.EqualFunc(u.parts, other.parts, (*Unknown).equal) &&
		maps.EqualFunc(u.entries, other.entries, func(a, b unknownEntry) bool {
			return a.key.equal(b.key) && a.value.equal(b.value)
		})
}

func (u *Unknown) refuse(item int, doubt string) error {
	name := ident.Printable(u.parts[item].anyName())
	return atIndex(item, fmt.Errorf("the write could erase the stored field %s, which this build does not know: its item %s; "+
		"use a build that knows the field or, if it was removed on purpose, give its struct the field _ struct{} `granary:\"%[1]s,drop\"`",
		name, doubt))
}

// anyName returns the name of one field in u, which is not nil.
func (u *Unknown) anyName() string {
	switch {
	case u.fields > 0:
		name, _, _ := msgp.ReadStringBytes(u.encoded)
		return name
	case len(u.parts) > 0:
		return u.parts[slices.Min(slices.Collect(maps.Keys(u.parts)))].anyName()
	}
	e := u.entries[slices.Min(slices.Collect(maps.Keys(u.entries)))]
	if e.key != nil {
		return e.key.anyName()
	}
	return e.value.anyName()
}

package ordered

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/codec"
)

// ErrWrongType is the cause when a list is used for something other than it holds.
var ErrWrongType = errors.New("the name is in use for another type")

// itemsSuffix ends the kind of any type of items, and of no type of keys.
const itemsSuffix = " items"

// Holds returns the text by which a list knows a type of items: lines with its
// kind, its name, and the form and path of each part. For keys, a kind is enough.
func Holds(o codec.Outline) string {
	lines := []string{o.Kind + itemsSuffix, o.Name}
	for _, p := range o.Parts {
		lines = append(lines, p.Form+" "+p.Path)
	}
	return strings.Join(lines, "\n")
}

// An outline is the text of [Holds], taken apart.
type outline struct {
	kind, name string
	forms      map[string]string // by path; empty for a dropped field
}

func outlineOf(holds string) outline {
	o := outline{forms: map[string]string{}}
	o.kind, holds, _ = strings.Cut(holds, "\n")
	o.name, holds, _ = strings.Cut(holds, "\n")
	for line := range strings.SplitSeq(holds, "\n") {
		form, path, _ := strings.Cut(line, " ")
		o.forms[path] += form // a pointer has the path of what it leads to
	}
	return o
}

// covers reports whether whatever type w wrote has the fingerprint that o gives it
// after reading it. That is so if o has at most gained fields.
func (o outline) covers(w outline) bool {
	for path, form := range w.forms {
		if form != "" && o.forms[path] != form {
			return false
		}
	}
	return o.kind == w.kind
}

// extra returns the first field of o that other does not know, or "".
func (o outline) extra(other outline) (first string) {
	for path, form := range o.forms {
		if form != "" && path != "" && (first == "" || path < first) && !other.knows(path) {
			first = path
		}
	}
	return first
}

// knows reports whether o has the field at path, one around it or one within it.
func (o outline) knows(path string) bool {
	for known := range o.forms {
		if known == path || strings.HasPrefix(path, known+".") || strings.HasPrefix(known, path+".") {
			return true
		}
	}
	return false
}

// mismatch says why o cannot be a version of the stored type w, or returns nil. A
// struct may be renamed, gain fields and lose fields, but one that has done all
// three is far more likely to be another type.
func (o outline) mismatch(w outline) error {
	if o.kind != w.kind {
		return fmt.Errorf("%w: it holds %s, not %s", ErrWrongType, w.kind, o.kind)
	}
	if o.name == w.name {
		return nil
	}
	lost, gained := w.extra(o), o.extra(w)
	if lost == "" || gained == "" {
		return nil
	}
	return fmt.Errorf("%w: it holds %s, with the field %s, not %s, with the field %s; "+
		"if that is one type under a new name, give each removed field a drop tag",
		ErrWrongType, cmp.Or(w.name, "a struct"), lost, cmp.Or(o.name, "a struct"), gained)
}

// A writer is one version of the type, which has written no entry after last. That
// with an empty holds stands for versions that are not known.
type writer struct {
	holds string
	last  uint64
}

// writersMax bounds the header.
const writersMax = 8

func (h header) writerIndex(holds string) int {
	return slices.IndexFunc(h.writers, func(w writer) bool { return w.holds == holds })
}

// check refuses a caller that expects the list to hold something else.
func (h header) check(holds string) (err error) {
	if h.writerIndex(holds) >= 0 {
		return nil
	}
	for _, w := range h.writers {
		if w.holds == "" {
			continue
		}
		if err = outlineOf(holds).mismatch(outlineOf(w.holds)); err == nil {
			break
		}
	}
	return err
}

// wrote notes who has written entry id. It changes h.writers in place.
func (h *header) wrote(holds string, id uint64) {
	if i := h.writerIndex(holds); i >= 0 {
		h.writers[i].last = max(h.writers[i].last, id)
		return
	}
	// The newcomer answers for those that it covers.
	o := outlineOf(holds)
	h.writers = slices.DeleteFunc(h.writers, func(w writer) bool {
		covered := o.covers(outlineOf(w.holds))
		if covered {
			id = max(id, w.last)
		}
		return covered
	})
	if h.writers = append(h.writers, writer{holds, id}); len(h.writers) > writersMax {
		i := slices.IndexFunc(h.writers, func(w writer) bool { return w.holds != "" })
		oldest := h.writers[i]
		h.writers = slices.Delete(h.writers, i, i+1)
		h.wrote("", oldest.last)
	}
}

// lastForeign returns the id after which every entry has the fingerprint that the
// type holds would give it.
func (h header) lastForeign(holds string) (id uint64) {
	for _, w := range h.writers {
		if w.holds != holds && !outlineOf(holds).covers(outlineOf(w.holds)) {
			id = max(id, w.last)
		}
	}
	return id
}

package membership

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store"
)

// A roster is the result of the log's first Revision changes: a view, and the
// evictions and survey under way. It is never modified once shared. The names
// of its fields, and of those of the types below, are part of the stored format.
type roster struct {
	// Epoch is random, and tells this log from one that replaced it.
	Epoch    uint64
	Revision uint64
	// Version is that of the log's head at this revision.
	Version store.Version
	// View is the view's number. Bars and surveys leave it as it is.
	View    uint64
	Entries []entry // sorted by ID
	// Manifests holds each distinct Types of the members once, by digest.
	Manifests map[string]manifest
	Survey    *survey
}

type manifest = map[string][]string

type entry struct {
	ID       ident.SiloID
	Draining bool
	Manifest string
	Labels   map[string]string
	Build    string
	// Lease is the length of each of this member's terms.
	Lease    time.Duration
	Standing standing
}

type standing uint8

const (
	live    standing = iota
	barred           // cannot renew its lease, which may still hold
	expired          // cannot renew its lease, which is over
)

// A survey asks every member whom it cannot reach.
type survey struct {
	// Revision is that of the change that called it.
	Revision uint64
	Judge    ident.SiloID
	// Among is sorted, and gives reports their bit positions.
	Among []ident.SiloID
}

// A change is one record of the log.
type change struct {
	Join *entry
	// Types is the joiner's manifest, unless the roster already has it.
	Types  manifest
	Drain  ident.SiloID
	Bar    []ident.SiloID
	Expire []ident.SiloID
	Drop   []ident.SiloID
	// Judge calls a survey, and Verdict ends it.
	Judge   ident.SiloID
	Verdict bool
}

func digest(types manifest) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", types)) // fmt sorts a map's keys
	return hex.EncodeToString(sum[:12])
}

func (r *roster) index(id ident.SiloID) (int, bool) {
	return slices.BinarySearchFunc(r.Entries, id, func(e entry, id ident.SiloID) int { return e.ID.Compare(id) })
}

func (r *roster) has(id ident.SiloID) bool {
	_, ok := r.index(id)
	return ok
}

func (r *roster) isLive(id ident.SiloID) bool {
	i, ok := r.index(id)
	return ok && r.Entries[i].Standing == live
}

// apply returns the roster that follows r, once c is logged under version.
func (r *roster) apply(c change, version store.Version) *roster {
	next := *r
	next.Revision++
	next.Version = version
	if r.Revision == 0 {
		next.Epoch = uint64(version)
	}
	if c.Join != nil || !c.Drain.IsZero() || len(c.Drop) > 0 {
		next.View++
	}

	next.Entries = make([]entry, 0, len(r.Entries)+1)
	next.Manifests = make(map[string]manifest, len(r.Manifests))
	for _, e := range r.Entries {
		switch {
		case slices.Contains(c.Drop, e.ID):
			continue
		case slices.Contains(c.Expire, e.ID):
			e.Standing = expired
		case slices.Contains(c.Bar, e.ID):
			e.Standing = barred
		case e.ID == c.Drain:
			e.Draining = true
		}
		next.Entries = append(next.Entries, e)
		next.Manifests[e.Manifest] = r.Manifests[e.Manifest]
	}
	if c.Join != nil {
		i, _ := next.index(c.Join.ID)
		next.Entries = slices.Insert(next.Entries, i, *c.Join)
		if _, ok := next.Manifests[c.Join.Manifest]; !ok {
			next.Manifests[c.Join.Manifest] = c.Types
		}
	}

	switch {
	case !c.Judge.IsZero():
		next.Survey = &survey{Revision: next.Revision, Judge: c.Judge}
		for _, e := range next.Entries {
			next.Survey.Among = append(next.Survey.Among, e.ID)
		}
	case c.Verdict, r.Survey != nil && !next.isLive(r.Survey.Judge):
		next.Survey = nil
	}
	return &next
}

func (r *roster) view() *View {
	members := make([]Member, len(r.Entries))
	for i, e := range r.Entries {
		members[i] = Member{ID: e.ID, Draining: e.Draining, Types: r.Manifests[e.Manifest], Labels: e.Labels, Build: e.Build}
	}
	return &View{Number: r.View, Members: members}
}

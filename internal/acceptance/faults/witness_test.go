package faults

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/granary/granary/store"
)

// A witness sees every activation, turn and write of a cluster in one order, and
// objects to any that breaks a promise.
type witness struct {
	mu     sync.Mutex
	grains map[string]*testimony
	runs   map[int]int // by change
	// lives counts activations, and carried those that arrived with a memory.
	lives, carried int
	objections     []string
	story          strings.Builder
}

// A testimony is what the witness knows of one grain.
type testimony struct {
	// newest and reader are the last activations to have begun, and to have loaded.
	newest, reader int
	turns          int
	stored         string // the stamp of the last write to land
}

func newWitness() *witness {
	return &witness{grains: map[string]*testimony{}, runs: map[int]int{}}
}

// Write adds to the story that a failed test prints.
func (w *witness) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.story.Write(line)
}

func event(format string, args ...any) string {
	return time.Now().UTC().Format("04:05.000 ") + fmt.Sprintf(format, args...) + "\n"
}

func (w *witness) note(format string, args ...any) { _, _ = w.Write([]byte(event(format, args...))) }

// object needs w.mu.
func (w *witness) object(format string, args ...any) {
	w.objections = append(w.objections, event(format, args...))
}

func (w *witness) constructed(c *cell) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.grains[c.name] == nil {
		w.grains[c.name] = new(testimony)
	}
	w.lives++
	c.life, w.grains[c.name].newest = w.lives, w.lives
	w.story.WriteString(event("%s begins life %d on %v", c.name, c.life, c.Silo()))
}

func (w *witness) loaded(c *cell) {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := w.grains[c.name]
	g.reader = c.life
	if got := c.record.Value.Stamp; got != g.stored {
		w.object("late write: life %d of %s loaded %q, but the store holds %q", c.life, c.name, got, g.stored)
	}
	if !c.turn.Carried() {
		return
	}
	if w.carried++; c.turn.Value != g.turns {
		w.object("stale memory: life %d of %s remembers turn %d of %d", c.life, c.name, c.turn.Value, g.turns)
	}
}

func (w *witness) turn(c *cell, what string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := w.grains[c.name]
	if g.newest != c.life {
		w.object("two activations: life %d of %s runs %s after life %d began", c.life, c.name, what, g.newest)
	}
	g.turns++
	return g.turns
}

func (w *witness) ran(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runs[change]++
}

// A stamp says who made a write, in a form that can be found in the stored bytes.
func stamp(c *cell, change int) string { return fmt.Sprintf("stamp %s %d %d.", c.name, c.life, change) }

var stamps = regexp.MustCompile(`stamp (\w+) (\d+) \d+\.`)

// A watchedStore shows the witness each write as it lands.
type watchedStore struct {
	store.Store
	witness *witness
}

func (s watchedStore) Data() store.Table { return watchedTable{s.Store.Data(), s.witness} }

type watchedTable struct {
	store.Table
	witness *witness
}

func (t watchedTable) Commit(ctx context.Context, group store.Group) ([]bool, error) {
	w := t.witness
	w.mu.Lock()
	defer w.mu.Unlock()
	applied, err := t.Table.Commit(ctx, group)
	for i, ok := range applied {
		for _, op := range group.Batches[i] {
			if found := stamps.FindSubmatch(op.Value); ok && found != nil {
				g := w.grains[string(found[1])]
				if g.stored = string(found[0]); string(found[2]) != strconv.Itoa(g.reader) {
					w.object("late write: %q landed after life %d had loaded", g.stored, g.reader)
				}
			}
		}
	}
	return applied, err
}

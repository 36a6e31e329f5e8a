package index

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/pause"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

const (
	// lookEvery is how often a silo looks at an index that is incomplete.
	lookEvery = time.Second
	// shortestRest is the least pause between two commits of a filler.
	shortestRest = 5 * time.Millisecond
)

// Config is what a Keeper needs from one life of its silo.
type Config struct {
	Self ident.SiloID
	// Build is the silo's [Build], as the view has it.
	Build string
	// Types holds every type that the silo hosts, also those without an index.
	Types   map[string][]*Hosted
	Journal *persist.Journal
	Members *membership.Node
	// Site is for the references in the states that it decodes.
	Site   ident.Site
	Logger *slog.Logger
}

// A Keeper keeps the status of indexes true, and fills those that are incomplete.
//
// Entries go missing only through a silo that hosts the type without the index. A
// silo with another shape of the state counts as one: entries of its making are redone.
// Such a silo and a filler cannot overlook each other:
//
//   - The silo joins the view, then strikes from the status every index that it
//     lacks, and only then runs grains.
//   - The filler sees the index in the status, then reads the view afresh, and goes
//     on only if every host has the index. Each of its commits replaces the status
//     on the condition that nobody else has.
//
// If the silo read the status too early to find the index there, the filler finds
// the silo in the view. Otherwise the filler's next commit fails, or its work is
// struck out. A silo that has left the view is fenced, and writes no more.
type Keeper struct {
	Config
	wake chan struct{}
	// view is the newest, which Members shows only after Wake has returned. A round
	// that went by an older one could end with nothing left to wake it.
	view atomic.Pointer[membership.View]
	// comparisons holds those under way, and repeats when the next are due, by grain type.
	comparisons map[string]*comparison
	repeats     map[string]time.Time
}

// NewKeeper returns a Keeper, whose owner calls Enter and then runs Tend.
func NewKeeper(config Config) *Keeper {
	return &Keeper{Config: config, wake: make(chan struct{}, 1), comparisons: map[string]*comparison{}, repeats: map[string]time.Time{}}
}

// Enter must succeed after the silo has joined the view and before it runs a
// grain. It also completes the indexes of types that have next to no state.
//
// It refuses a cluster that is partly imported, whose states, entries and statuses do
// not agree. An import marks the cluster and then reads the view, so it and a silo
// cannot overlook each other either.
func (k *Keeper) Enter(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	err := k.strike(ctx)
	for errors.Is(err, fault.ErrConflict) {
		err = k.strike(ctx)
	}
	if errors.Is(err, keyspace.ErrImporting) {
		return err
	} else if err != nil {
		return fmt.Errorf("checking which indexes this silo lacks: %w", err)
	}
	k.round(ctx, 1)
	return nil
}

// strike removes from the status of each hosted type the indexes that it lacks here,
// and enrols this build with the others.
func (k *Keeper) strike(ctx context.Context) error {
	types := slices.Sorted(maps.Keys(k.Types))
	keys := make([]string, len(types))
	for i, grainType := range types {
		keys[i] = statusKey(k.Journal, grainType)
	}
	// The mark is read first: without it, the statuses are those of a whole cluster.
	records, err := k.Journal.Get(ctx, slices.Insert(slices.Clone(keys), 0, k.Journal.Prefix(keyspace.Importing))...)
	if err != nil {
		return err
	}
	if records[0].Version != store.Absent {
		return keyspace.ErrImporting
	}
	records = records[1:]
	for i, grainType := range types {
		s, readable := statusOf(records[i], keys[i])
		before := len(s.indexes)
		maps.DeleteFunc(s.indexes, func(mark string, p progress) bool {
			return !slices.ContainsFunc(k.Types[grainType], func(x *Hosted) bool { return x.Mark() == mark && x.Upgrades.Shape() == p.Shape })
		})
		struck, enrolled := !readable || len(s.indexes) < before, false
		for mark, p := range s.indexes {
			enrolled = p.enrol(k.Build) || enrolled
			s.indexes[mark] = p
		}
		if !struck && !enrolled {
			continue
		}
		if err := s.save(k.Journal); err != nil {
			return err
		}
		if struck {
			k.Logger.Warn("this silo lacks indexes of a grain type, or has another version of them or of their state; their queries fail until all its hosts agree",
				"type", grainType, "indexes", before-len(s.indexes))
		}
	}
	return nil
}

// Wake passes on each view, the first before Enter. It never blocks.
func (k *Keeper) Wake(view *membership.View) {
	k.view.Store(view)
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Tend fills and compares indexes until ctx ends. Once they are settled and their hosts
// are of one build, only a change of view can bring more work, so until then it reads nothing.
func (k *Keeper) Tend(ctx context.Context) {
	for {
		var again <-chan time.Time
		if wait := k.round(ctx, math.MaxInt); wait != never {
			again = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
		case <-again:
		}
	}
}

const never = time.Duration(math.MaxInt64)

// round gives each index up to so many steps, and returns when the next is due.
func (k *Keeper) round(ctx context.Context, steps int) time.Duration {
	wait := never
	for grainType, indexes := range k.Types {
		for _, x := range indexes {
			switch settled, err := k.fill(ctx, x, steps); {
			case errors.Is(err, fault.ErrConflict): // with a grain's write, most likely
				wait = shortestRest
			case errors.Is(err, store.ErrInvalid): // the journal logs only a store that fails
				k.Logger.Warn("an index cannot be filled", "type", x.GrainType, "index", x.Name, "error", err)
				fallthrough
			case err != nil || !settled:
				wait = min(wait, lookEvery)
			}
		}
		if !slices.ContainsFunc(indexes, func(x *Hosted) bool { return x.agreed(k.view.Load()) }) {
			continue
		}
		switch settled, err := k.compare(ctx, grainType, steps); {
		case settled:
			wait = min(wait, max(k.untilRepeat(grainType, k.view.Load()), lookEvery))
		case err == nil || errors.Is(err, fault.ErrConflict):
			wait = shortestRest
		default:
			wait = min(wait, lookEvery)
		}
	}
	return wait
}

// fill works on one index, and reports whether there is nothing more to do in this view.
func (k *Keeper) fill(ctx context.Context, x *Hosted, steps int) (settled bool, err error) {
	if !x.agreed(k.view.Load()) {
		return true, nil
	}
	s, err := readStatus(ctx, k.Journal, x.GrainType)
	if err != nil {
		return false, err
	}
	p, begun := s.indexes[x.Mark()]
	if p.Shape != x.Upgrades.Shape() { // begun by a silo that then found the hosts at odds
		p, begun = progress{}, false
	}
	switch {
	case p.Complete, p.Disputed && len(buildsOf(x.GrainType, k.view.Load())) > 1:
		return true, nil
	case p.Obstacle == "" && k.leftTo(p.Filler):
		return false, nil
	case !begun || p.Disputed:
		p = progress{Index: x.describe(), Token: uint64(store.NewVersion()), Shape: x.Upgrades.Shape(), Filler: k.Self.String()}
		p.setMaker(k.Build, maker{Compared: true}) // for the filling is as good as a comparison
		s.indexes[x.Mark()] = p
		if err := s.save(k.Journal); err != nil {
			return false, err
		}
	}
	view, err := k.Members.Refresh(ctx)
	if err != nil || !x.agreed(view) {
		return false, err
	}
	// Hosts that started before the filling did have not enrolled.
	for build := range buildsOf(x.GrainType, view) {
		p.setMaker(build, p.Makers[build])
	}
	// And a build that began the filling has not seen what this one is about to make.
	for build, m := range p.Makers {
		p.Makers[build] = maker{m.Visit, m.Compared && build == k.Build}
	}
	s.indexes[x.Mark()] = p
	f := filler{k, x, s, k.Journal.Walk(x.GrainType)}
	for step := 1; ; step++ {
		began := time.Now()
		if p, err = f.step(ctx); err != nil || p.Complete || p.Obstacle != "" || step == steps {
			return p.Complete, err
		}
		if err := rest(ctx, began); err != nil {
			return false, err
		}
	}
}

// rest lasts as long as the work before it, which leaves the store to the grains half the time.
func rest(ctx context.Context, began time.Time) error {
	pause.For(ctx, max(time.Since(began), shortestRest))
	return ctx.Err()
}

// leftTo reports whether the named silo is another member, which will do the work.
func (k *Keeper) leftTo(filler string) bool {
	return filler != k.Self.String() &&
		slices.ContainsFunc(k.view.Load().Members, func(m membership.Member) bool { return m.ID.String() == filler })
}

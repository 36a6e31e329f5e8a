package index

import (
	"context"
	"math"
	"reflect"
	"time"

	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

const (
	// comparedAtOnce is how many scans a comparison makes before other work has its turn.
	comparedAtOnce = 64
	// A comparison is repeated after repeatFactor times as long as it took, or repeatAfter.
	repeatAfter  = time.Minute
	repeatFactor = 9
)

// A comparison finds out whether the function of an index has changed, which only its
// results can show. It walks a type's states, and checks their entries against it.
//
// A silo enrols its build as a maker of an index's entries before it runs a grain. Each
// build compares once when it is new, and again after another has left, whose last writes
// the first walk may have missed. Then that one is a maker no more. For as long as several
// builds run, each also repeats its walk, since any write of another may differ.
//
// At the first difference the index is incomplete. It is filled again only when all
// hosts are of one build, since two functions would undo each other's work.
type comparison struct {
	debts map[*Hosted]debt
	// from is the place in the type's states before which all agree.
	from  string
	began time.Time
	// warned is set once a state that cannot be compared has been logged.
	warned bool
}

// A maker is a build that may have made entries of an index.
type maker struct {
	// Visit changes when a silo of the build starts beside another maker. So a build
	// that came and went during a walk is not taken for one that stayed away.
	Visit uint64
	// Compared is set once the build has found that all entries agree with its function.
	Compared bool
}

// A debt is what a finished comparison settles for one index. If it changes in
// mid-walk, the walk starts again.
type debt struct {
	token uint64
	// gone are the makers that no host is of.
	gone map[string]maker
}

// enrol notes that a silo of the build has started, and reports whether that is news.
func (p *progress) enrol(build string) bool {
	m, known := p.Makers[build]
	if known && len(p.Makers) == 1 {
		return false
	}
	m.Visit = uint64(store.NewVersion())
	p.setMaker(build, m)
	return true
}

func (p *progress) setMaker(build string, m maker) {
	if p.Makers == nil {
		p.Makers = map[string]maker{}
	}
	p.Makers[build] = m
}

// leads reports whether this silo is the first of its build among a type's hosts.
func (k *Keeper) leads(hosts map[string]*membership.Member) bool {
	first := hosts[k.Build]
	return first != nil && first.ID == k.Self
}

// untilRepeat returns how soon this silo is to compare a type again, or never.
func (k *Keeper) untilRepeat(grainType string, view *membership.View) time.Duration {
	if hosts := buildsOf(grainType, view); len(hosts) < 2 || !k.leads(hosts) {
		delete(k.repeats, grainType)
		return never
	}
	if k.repeats[grainType].IsZero() {
		k.repeats[grainType] = time.Now().Add(repeatAfter)
	}
	return time.Until(k.repeats[grainType])
}

// debtsOf returns the indexes of a type that this build has yet to compare.
func (k *Keeper) debtsOf(grainType string, s *status, view *membership.View) map[*Hosted]debt {
	debts, hosts := map[*Hosted]debt{}, buildsOf(grainType, view)
	repeat := k.untilRepeat(grainType, view) <= 0
	for _, x := range k.Types[grainType] {
		p := s.indexes[x.Mark()]
		if !p.Complete || p.Shape != x.Upgrades.Shape() {
			continue
		}
		d := debt{p.Token, map[string]maker{}}
		for build, m := range p.Makers {
			if hosts[build] == nil {
				d.gone[build] = m
			}
		}
		if repeat || len(d.gone) > 0 || !p.Makers[k.Build].Compared {
			debts[x] = d
		}
	}
	return debts
}

// owed reads the status of a type, and then the view, which thus has every living maker.
func (k *Keeper) owed(ctx context.Context, grainType string) (s *status, debts map[*Hosted]debt, leads bool, err error) {
	if s, err = readStatus(ctx, k.Journal, grainType); err != nil || len(k.debtsOf(grainType, s, k.view.Load())) == 0 {
		return s, nil, false, err
	}
	view, err := k.Members.Refresh(ctx)
	if err != nil {
		return nil, nil, false, err
	}
	return s, k.debtsOf(grainType, s, view), k.leads(buildsOf(grainType, view)), nil
}

// compare makes up to so many scans of a type's states, and reports whether there is
// nothing more to do in this view. Every silo makes the first, which shows most changes
// before it runs a grain. The rest is left to the first silo of each build.
func (k *Keeper) compare(ctx context.Context, grainType string, scans int) (settled bool, err error) {
	_, debts, leads, err := k.owed(ctx, grainType)
	if err != nil || len(debts) == 0 {
		return err == nil, err
	}
	c := k.comparisons[grainType]
	if c == nil || !leads || !reflect.DeepEqual(c.debts, debts) {
		c = &comparison{debts: debts, began: time.Now()}
		k.comparisons[grainType] = c
	}
	for scan := 1; ; scan++ {
		began := time.Now()
		states, more, err := k.Journal.Walk(grainType).Read(ctx, c.from, math.MaxInt)
		if err != nil {
			return false, err
		}
		if x, differs := k.firstDifference(c, states); x != nil {
			return false, k.dispute(ctx, x, c.debts[x].token, differs)
		}
		if !more {
			return k.settle(ctx, grainType, c)
		}
		c.from = states[len(states)-1].Place + "\x00"
		if !leads || scan == min(scans, comparedAtOnce) {
			return !leads, nil
		}
		if err := rest(ctx, began); err != nil {
			return false, err
		}
	}
}

// firstDifference passes over a state that gives no values at all. A filling would stop
// there, so one damaged record would put the index out of service at the next deploy.
func (k *Keeper) firstDifference(c *comparison, states []persist.Stored) (*Hosted, *persist.Stored) {
	for i := range states {
		for x := range c.debts {
			if states[i].Name != x.State {
				continue
			}
			switch r, err := x.remake(&states[i], k.Site); {
			case err == nil && r.outdated(x):
				return x, &states[i]
			case err != nil && !c.warned:
				c.warned = true
				k.Logger.Warn("this build cannot index a stored state, which keeps the entries that it has",
					"type", x.GrainType, "index", x.Name, "grain", states[i].Grain, "error", err)
			}
		}
	}
	return nil, nil
}

// dispute makes an index incomplete, if the filling that was compared is still the last.
func (k *Keeper) dispute(ctx context.Context, x *Hosted, token uint64, differs *persist.Stored) error {
	s, err := readStatus(ctx, k.Journal, x.GrainType)
	if err != nil {
		return err
	}
	p := s.indexes[x.Mark()]
	if !p.Complete || p.Token != token {
		return nil
	}
	p.Complete, p.Disputed = false, true
	p.Obstacle = "its function gives other values than it did, as for " + differs.Grain.String() +
		"; it is filled again once all its hosts run one build, or give it a new IndexVersion"
	s.indexes[x.Mark()] = p
	if err := s.save(k.Journal); err != nil {
		return err
	}
	k.Logger.Warn("the function of an index has changed; its queries fail until it has been filled again",
		"type", x.GrainType, "index", x.Name, "grain", differs.Grain)
	return nil
}

// settle records a walk that met no difference.
func (k *Keeper) settle(ctx context.Context, grainType string, c *comparison) (settled bool, err error) {
	s, debts, _, err := k.owed(ctx, grainType)
	if err != nil || !reflect.DeepEqual(c.debts, debts) {
		return false, err
	}
	for x, d := range debts {
		p := s.indexes[x.Mark()]
		for build := range d.gone {
			delete(p.Makers, build)
		}
		p.setMaker(k.Build, maker{Visit: p.Makers[k.Build].Visit, Compared: true})
		s.indexes[x.Mark()] = p
	}
	if err := s.save(k.Journal); err != nil {
		return false, err
	}
	delete(k.comparisons, grainType)
	k.repeats[grainType] = time.Now().Add(max(repeatAfter, repeatFactor*time.Since(c.began)))
	return true, nil
}

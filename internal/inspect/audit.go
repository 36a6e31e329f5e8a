package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/pause"
)

const (
	// FindingsMax ends a silo's audit early.
	FindingsMax = 100
	// piece is how many grains an audit looks at, and keeps in mind, at a time.
	piece = 512
	// pieceTimeout bounds one look, which may need a silo that is silent.
	pieceTimeout = 10 * time.Second
	// lookupsAtOnce lets the directory send lookups in batches.
	lookupsAtOnce = 64
)

// secondLooks are the pauses before a suspect is looked at again. Together they
// outlast an unregistration or a migration that is under way.
var secondLooks = [...]time.Duration{20 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second}

// A Report is one silo's part of an audit.
type Report struct {
	Activations, Entries int
	Findings             []Finding
}

// A Finding is a disagreement that lasted.
type Finding struct {
	Grain   ident.GrainID
	Problem string
}

// Audit checks that the directory names this silo for each grain that it runs, and
// that each entry it holds names a silo that has the grain. When all silos pass, no
// grain is active twice.
//
// Grains come and go meanwhile, so one look proves nothing. What looks wrong is a
// finding only if the very same registration still does at each later look.
func (s *Service) Audit(ctx context.Context) (Report, error) {
	if err := s.auditing.take(ctx); err != nil {
		return Report{}, err
	}
	defer s.auditing.release()
	var report Report
	var err error
	report.Activations, err = sift(ctx, s.registrations(ctx), s.checkRegistrations, &report.Findings)
	if err == nil {
		report.Entries, err = sift(ctx, s.Directory.Entries(), s.checkEntries, &report.Findings)
	}
	if err == nil && !s.Catalog.Scheduler.Lease.Holds(time.Now()) {
		return Report{}, errors.New("the silo's lease has lapsed, so its grains may rightly have moved")
	}
	return report, err
}

// A check looks at each of a piece, and returns a finding for those that look wrong
// and the zero value for the others.
type check[T any] func(context.Context, []T) ([]Finding, error)

// sift checks all items piece by piece, adds what is confirmed to findings, and
// returns how many items there were.
func sift[T any](ctx context.Context, items iter.Seq[T], check check[T], findings *[]Finding) (count int, _ error) {
	var fresh, suspects []T
	flush := func(last bool) error {
		wrong, _, err := check.narrow(ctx, fresh)
		fresh, suspects = fresh[:0], append(suspects, wrong...)
		if err != nil || !last && len(suspects) < piece {
			return err
		}
		confirmed, err := check.confirm(ctx, suspects)
		suspects, *findings = nil, append(*findings, confirmed[:min(len(confirmed), FindingsMax-len(*findings))]...)
		return err
	}
	for item := range items {
		count++
		if fresh = append(fresh, item); len(fresh) == piece {
			if err := flush(false); err != nil || len(*findings) == FindingsMax {
				return count, err
			}
		}
	}
	return count, cmp.Or(flush(true), ctx.Err())
}

// narrow returns the items that look wrong now, and how.
func (c check[T]) narrow(ctx context.Context, items []T) (wrong []T, how []Finding, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pieceTimeout)
	defer cancel()
	findings, err := c(ctx, items)
	if err != nil {
		return nil, nil, err
	}
	for i, f := range findings {
		if f.Problem != "" {
			wrong, how = append(wrong, items[i]), append(how, f)
		}
	}
	return wrong, how, nil
}

func (c check[T]) confirm(ctx context.Context, suspects []T) (confirmed []Finding, err error) {
	for _, delay := range secondLooks {
		if len(suspects) == 0 {
			break
		}
		if !pause.For(ctx, delay) {
			return nil, ctx.Err()
		}
		if suspects, confirmed, err = c.narrow(ctx, suspects); err != nil {
			return nil, err
		}
	}
	return confirmed, nil
}

// A registration is one spell of a slot's right to run its grain.
type registration struct {
	slot     *catalog.Slot
	registry catalog.Registry
	number   uint64
}

func (s *Service) registrations(ctx context.Context) iter.Seq[registration] {
	return func(yield func(registration) bool) {
		for _, t := range s.Catalog.Tables() {
			for slot := range t.Slots(ctx) {
				if slot.Registered() && !yield(registration{slot, t.Registry, slot.Registration()}) {
					return
				}
			}
		}
	}
}

func (s *Service) checkRegistrations(ctx context.Context, list []registration) ([]Finding, error) {
	findings, self := make([]Finding, len(list)), s.Catalog.Self
	group, ctx := errgroup.WithContext(ctx)
	for first := range min(len(list), lookupsAtOnce) {
		group.Go(func() error {
			for i := first; i < len(list); i += lookupsAtOnce {
				r, id := list[i], list[i].slot.ID()
				switch host, err := r.registry.Lookup(ctx, id); {
				case err != nil:
					return fmt.Errorf("looking up %v: %w", id, err)
				case host == self || !r.slot.Registered() || r.slot.Registration() != r.number:
				case host.IsZero():
					findings[i] = Finding{id, fmt.Sprintf("is active on %v, but has no entry", self)}
				default:
					findings[i] = Finding{id, fmt.Sprintf("is active on %v, but its entry names %v", self, host)}
				}
			}
			return nil
		})
	}
	return findings, group.Wait()
}

func (s *Service) checkEntries(ctx context.Context, list []directory.Entry) ([]Finding, error) {
	findings, byHost := make([]Finding, len(list)), map[ident.SiloID][]int{}
	for i, e := range list {
		byHost[e.Host] = append(byHost[e.Host], i)
	}
	for _, host := range slices.SortedFunc(maps.Keys(byHost), ident.SiloID.Compare) {
		var ids []ident.GrainID
		for _, i := range byHost[host] {
			ids = append(ids, list[i].Grain)
		}
		claimed, err := s.claimedBy(ctx, host, ids)
		if err != nil {
			return nil, fmt.Errorf("asking silo %v about its grains: %w", host, err)
		}
		for n, i := range byHost[host] {
			switch e, owner := list[i], s.Directory.Owner(list[i].Grain); {
			case owner != s.Catalog.Self && !s.Directory.Moving() && s.Directory.Holds(e):
				findings[i] = Finding{e.Grain, fmt.Sprintf("has an entry on %v, which belongs on %v", s.Catalog.Self, owner)}
			case !claimed[n] && s.Directory.Holds(e):
				findings[i] = Finding{e.Grain, fmt.Sprintf("has an entry that names %v, where it is not active", host)}
			}
		}
	}
	return findings, nil
}

func (s *Service) claimedBy(ctx context.Context, host ident.SiloID, ids []ident.GrainID) ([]bool, error) {
	if host == s.Catalog.Self {
		return s.claimed(ctx, ids)
	}
	claimed, err := askClaimed.Of(ctx, s.Ask, host, ids)
	if err == nil && len(claimed) != len(ids) {
		err = fmt.Errorf("it gave %d answers to %d questions", len(claimed), len(ids))
	}
	return claimed, err
}

// claimed says for which of the grains the directory has reason to name this silo.
func (s *Service) claimed(_ context.Context, ids []ident.GrainID) ([]bool, error) {
	claimed := make([]bool, len(ids))
	for i, id := range ids {
		if t := s.Catalog.Table(id.Type); t != nil {
			slot := t.Find(id.Key)
			claimed[i] = slot != nil && slot.HasEntry()
		}
	}
	return claimed, nil
}

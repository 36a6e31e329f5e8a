package directory

import (
	"context"
	"sync"
	"time"

	"github.com/granary/granary/internal/fault"
)

// reportLifetime is how long a report is kept with no piece of it asked for.
const reportLifetime = 30 * time.Second

// A scanner reports this silo's confirmed claims to recovering owners. After a
// crash many ask at once, so all that ask during one walk of the activation
// table share the next. A walk that began earlier would not do: it must follow
// the raising of the watermark.
type scanner struct {
	d *Directory

	mu      sync.Mutex
	pending []*report
	walking bool
	// kept has the reports with pieces still to be fetched. Each walk makes new
	// IDs, since offsets into two walks would not line up.
	kept   map[uint64]*report
	lastID uint64
}

type report struct {
	spans   spans
	records []record
	ready   chan struct{}
	expiry  *time.Timer
}

// report returns the first piece of a new report.
func (s *scanner) report(ctx context.Context, set spans) (reply, error) {
	r := &report{spans: set, ready: make(chan struct{})}
	s.mu.Lock()
	s.pending = append(s.pending, r)
	if !s.walking {
		s.walking = true
		s.d.spawn(s.run)
	}
	s.mu.Unlock()

	select {
	case <-r.ready:
	case <-ctx.Done():
		return reply{}, ctx.Err()
	case <-s.d.ctx.Done():
		return reply{}, fault.ErrStopped
	}
	first := pieceOf(r.records, 0)
	if !first.Last {
		first.Report = s.keep(r)
	}
	return first, nil
}

func (s *scanner) run() {
	for {
		s.mu.Lock()
		reports := s.pending
		s.pending, s.walking = nil, reports != nil
		s.mu.Unlock()
		if reports == nil {
			return
		}
		s.walk(reports)
	}
}

func (s *scanner) walk(reports []*report) {
	var wanted spans
	for _, r := range reports {
		wanted = wanted.union(r.spans)
	}
	for id, claim := range s.d.cfg.Claims {
		seq, confirmed := claim.inspect()
		position := claim.position.Load()
		if !confirmed || !wanted.contains(position) {
			continue
		}
		for _, r := range reports {
			if r.spans.contains(position) {
				r.records = append(r.records, record{id, s.d.self, seq})
			}
		}
	}
	for _, r := range reports {
		close(r.ready)
	}
}

func (s *scanner) keep(r *report) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	id := s.lastID
	s.kept[id] = r
	r.expiry = time.AfterFunc(reportLifetime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.kept, id)
	})
	return id
}

// piece returns a later piece of a report, and forgets the report with its last.
func (s *scanner) piece(m *more) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.kept[m.Report]
	if r == nil {
		return reply{Gone: true}
	}
	piece := pieceOf(r.records, m.Offset)
	piece.Report = m.Report
	if piece.Last {
		r.expiry.Stop()
		delete(s.kept, m.Report)
	} else {
		r.expiry.Reset(reportLifetime)
	}
	return piece
}

func (s *scanner) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.kept {
		r.expiry.Stop()
	}
	clear(s.kept)
}

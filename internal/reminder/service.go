package reminder

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/store"
)

const (
	// scanEvery is the longest that a shard goes unread. Whoever writes an entry for
	// an earlier time tells the shard's silo, so this bounds the delay only when that
	// word is lost.
	scanEvery = 5 * time.Second
	// scanGap is the shortest time between two passes over a shard.
	scanGap = 50 * time.Millisecond
	// glanceEvery is how soon a jump of the clock is noticed.
	glanceEvery = time.Second
	pageEntries = 128

	storePatience = 30 * time.Second
)

// Config is what a Service needs from one life of its silo.
type Config struct {
	Self    ident.SiloID
	Journal *persist.Journal
	View    func() *membership.View
	// Now is the grains' clock.
	Now func() time.Time
	// Method is the name of the call that Hint makes, as manifests list it.
	Method string
	// Hint asks a grain to run a reminder's tick if that is due.
	Hint func(context.Context, ident.GrainID, Hint) (Answer, error)
	// Ask reaches another silo's [Service.Serve].
	Ask    func(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error)
	Logger *slog.Logger
}

// A Service watches this silo's shards of the timetable. It holds one time for each
// shard, and no reminder but those that it is delivering.
//
// Every view assigns each shard to one silo. Nothing rests on that: while two silos
// think that they have it, grains get two hints.
type Service struct {
	Config
	keys  layout
	wake  chan struct{}
	tasks sync.WaitGroup
	// young and open hold a token for each tick that is new, and that has not ended.
	young, open chan struct{}
	// failureLogged is in Unix seconds.
	failureLogged, failures atomic.Int64

	mu sync.Mutex
	// expected is, by shard, the earliest time heard of since its last pass or notice.
	expected [shards]time.Time
	// delivering holds the versions of the entries that are being dealt with.
	delivering map[store.Version]bool
	// unfit holds the hosts that were found to lack OnReminder since the view changed.
	unfit map[host]bool
}

// New returns a Service, whose owner calls [Service.Run].
func New(config Config) *Service {
	return &Service{
		Config: config, keys: newLayout(config.Journal.Prefix), wake: make(chan struct{}, 1),
		young: make(chan struct{}, youngTicks), open: make(chan struct{}, openTicks),
		delivering: map[store.Version]bool{}, unfit: map[host]bool{},
	}
}

// now has no monotonic reading, so that it compares as stored times do.
func (s *Service) now() time.Time { return s.Now().UTC() }

func (s *Service) read(ctx context.Context, i id) (record, error) {
	stored, err := s.Journal.Get(ctx, s.keys.record(i))
	if err != nil {
		return record{}, err
	}
	return decode(i, stored[0]), nil
}

// Wake makes the service look again, as after a change of view.
func (s *Service) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// expect has a shard read at a time, by whichever silo has it.
func (s *Service) expect(shard int, at time.Time) {
	if at.Sub(s.now()) > 2*scanEvery { // a regular pass will see it coming
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.expected[shard]; known.IsZero() || at.Before(known) {
		s.expected[shard] = at
		s.Wake()
	}
}

// take returns what is expected of a shard and forgets it, if that is by the limit.
func (s *Service) take(shard int, limit time.Time) (at time.Time, taken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at = s.expected[shard]
	if taken = !at.IsZero() && !at.After(limit); taken {
		s.expected[shard] = time.Time{}
	}
	return at, taken
}

// A notice tells a shard's silo of an entry that is due soon.
type notice struct {
	Shard int
	At    time.Time
}

// Serve hears another silo's notice.
func (s *Service) Serve(_ context.Context, _ ident.SiloID, body []byte) ([]byte, error) {
	n, err := codec.Unmarshal[notice](body)
	if err == nil && n.Shard >= 0 && n.Shard < shards {
		s.expect(n.Shard, n.At)
	}
	return nil, err
}

// A watch is what Run knows of one shard.
type watch struct {
	owner ident.SiloID
	// last is when the latest pass began, or the latest notice left.
	last time.Time
	// resume is where an unfinished pass goes on.
	resume string
	// recent does the same for the entries that have come due during that pass.
	recent string
}

// Run delivers ticks until ctx ends, and returns once they have.
func (s *Service) Run(ctx context.Context) {
	defer s.tasks.Wait()
	var (
		view    *membership.View
		watches [shards]watch
	)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-timer.C:
		}
		if v := s.View(); v != view {
			view = v
			s.assign(view, &watches)
			s.forgetUnfit()
		}
		// A page from each shard in turn, so that a backlog in one holds up no other.
		next := s.now().Add(glanceEvery)
		for shard := range watches {
			at, err := s.tend(ctx, shard, &watches[shard])
			if ctx.Err() != nil || errors.Is(err, store.ErrClosed) {
				return
			}
			if !at.IsZero() && at.Before(next) {
				next = at
			}
		}
		timer.Reset(min(next.Sub(s.now()), glanceEvery))
	}
}

// assign deals the shards out evenly to the silos that could take a tick themselves.
// A shard that changes hands costs one scan, so it matters little how many do.
func (s *Service) assign(view *membership.View, watches *[shards]watch) {
	var silos []ident.SiloID
	for _, m := range view.Members {
		for grainType := range m.Types {
			if !m.Draining && m.Hosts(grainType, s.Method) {
				silos = append(silos, m.ID)
				break
			}
		}
	}
	for shard := range watches {
		var owner ident.SiloID
		if len(silos) > 0 {
			owner = silos[shard%len(silos)]
		}
		if owner != watches[shard].owner {
			watches[shard] = watch{owner: owner}
		}
	}
}

// tend does what a shard needs now, and returns when it next needs something, if known.
func (s *Service) tend(ctx context.Context, shard int, w *watch) (time.Time, error) {
	now := s.now()
	if w.resume != "" {
		return now, s.catchUp(ctx, shard, w)
	}
	if now.Before(w.last) { // the clock was set back
		w.last = time.Time{}
	}
	if rested := w.last.Add(scanGap); now.Before(rested) {
		return rested, nil
	}
	if w.owner != s.Self {
		if at, taken := s.take(shard, now.Add(2*scanEvery)); taken && !w.owner.IsZero() {
			w.last = now
			s.tell(ctx, w.owner, notice{shard, at})
		}
		return time.Time{}, nil
	}
	if at, taken := s.take(shard, now); !taken && now.Before(w.last.Add(scanEvery)) {
		return at, nil
	}
	w.last, w.resume, w.recent = now, s.keys.shard(shard), ""
	return now, s.scan(ctx, shard, &w.resume)
}

// catchUp goes on with a long pass. What has come due since the pass began gets a
// page for each of the backlog's, so that it need not wait for all of that.
func (s *Service) catchUp(ctx context.Context, shard int, w *watch) error {
	if began := s.keys.moment(shard, w.last); w.resume < began {
		w.recent = cmp.Or(w.recent, began)
		if err := s.scan(ctx, shard, &w.recent); err != nil {
			return err
		}
	}
	return s.scan(ctx, shard, &w.resume)
}

// tell sends a notice. If it is lost, a regular pass finds the entry.
func (s *Service) tell(ctx context.Context, to ident.SiloID, n notice) {
	s.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, scanEvery)
		defer cancel()
		if body, err := codec.Marshal(n); err == nil {
			_, _ = s.Ask(ctx, to, body)
		}
	})
}

// scan reads a page and starts what is due. It moves from on, or empties it if
// nothing more is due.
func (s *Service) scan(ctx context.Context, shard int, from *string) error {
	r := store.Range{From: *from, Before: s.keys.moment(shard, s.now().Add(2*scanEvery)), Limit: pageEntries}
	*from = ""
	page, err := s.Journal.Scan(ctx, r)
	if err != nil {
		return err
	}
	now := s.now()
	for _, stored := range page {
		e, ok := s.keys.parseEntry(stored)
		switch {
		case !ok:
		case e.wake.After(now):
			s.expect(shard, e.wake)
			return nil
		default:
			if err := s.start(ctx, e); err != nil {
				return err
			}
		}
	}
	if rest, more := r.Rest(page); more {
		*from = rest.From
	}
	return nil
}

package acceptance

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

// A Puppet runs whatever script a test gives it, under each kind of directive.
//
//granary:grain
type Puppet interface {
	Do(ctx context.Context, script int) error
	//granary:readonly
	Read(ctx context.Context, script int) error
	//granary:interleave
	Weave(ctx context.Context, script int) error
	//granary:oneway
	Tell(ctx context.Context, script int) error
	//granary:idempotent
	Redo(ctx context.Context, script int) error
	//granary:timeout 2s
	Brief(ctx context.Context, script int) error
	Carry(ctx context.Context, script int, load []byte) error
	//granary:oneway
	Dump(ctx context.Context, script int, load []byte) error
}

// A Worker is a second type of puppet, for tests that need two sets of options.
//
//granary:grain
type Worker interface{ Puppet }

type tally struct {
	N     int
	Notes []string
}

type puppet struct {
	*granary.Grain
	world *world
	key   string
	// life numbers the activations of a test.
	life   int
	tally  *granary.State[tally]
	memory *granary.Memory[int]
	// scratch has no lock, so the race detector sees any parallel turn.
	scratch int
}

type script = func(context.Context, *puppet) error

func (p *puppet) Do(ctx context.Context, s int) error {
	p.scratch++
	defer func() { p.scratch++ }()
	return p.world.lookUp(s)(ctx, p)
}
func (p *puppet) Read(ctx context.Context, s int) error            { return p.Do(ctx, s) }
func (p *puppet) Weave(ctx context.Context, s int) error           { return p.Do(ctx, s) }
func (p *puppet) Tell(ctx context.Context, s int) error            { return p.Do(ctx, s) }
func (p *puppet) Redo(ctx context.Context, s int) error            { return p.Do(ctx, s) }
func (p *puppet) Brief(ctx context.Context, s int) error           { return p.Do(ctx, s) }
func (p *puppet) Carry(ctx context.Context, s int, _ []byte) error { return p.Do(ctx, s) }
func (p *puppet) Dump(ctx context.Context, s int, _ []byte) error  { return p.Do(ctx, s) }

func (p *puppet) OnActivate(ctx context.Context) error {
	if hook := p.world.onActivate; hook != nil {
		return hook(ctx, p)
	}
	return nil
}

func (p *puppet) OnDeactivate(ctx context.Context, reason granary.Reason) error {
	if hook := p.world.onDeactivate; hook != nil {
		return hook(ctx, p, reason)
	}
	return nil
}

// other returns a puppet as seen from this one.
func (p *puppet) other(key string) PuppetRef { return GetPuppet(p.Grain, key) }

// A world is one test's cluster, with the scripts and hooks of its puppets.
type world struct {
	*simcluster.Cluster
	// caller is where the test calls from, and hosts are where puppets live.
	caller *granary.Silo
	hosts  []*granary.Silo

	// Set these before the first call.
	onConstruct  func(*puppet)
	onActivate   script
	onDeactivate func(context.Context, *puppet, granary.Reason) error

	mu      sync.Mutex
	scripts []script
	lives   int
	events  []string
	logged  strings.Builder
}

// s registers a script, and returns what to pass a puppet to have it run.
func (w *world) s(run script) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scripts = append(w.scripts, run)
	return len(w.scripts)
}

// nothing is the script that does nothing.
const nothing = 0

func (w *world) lookUp(s int) script {
	if s == nothing {
		return func(context.Context, *puppet) error { return nil }
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.scripts[s-1]
}

func (w *world) construct(g *granary.Grain, key string) *puppet {
	w.mu.Lock()
	w.lives++
	p := &puppet{Grain: g, world: w, key: key, life: w.lives}
	w.mu.Unlock()
	if w.onConstruct != nil {
		w.onConstruct(p)
	}
	return p
}

func (w *world) grains(set setUp) []granary.GrainType {
	return append([]granary.GrainType{
		HostPuppet(func(g *granary.Grain, key string) Puppet {
			p := w.construct(g, key)
			p.tally = granary.NewState[tally](g, "tally")
			return p
		}, set.puppets...),
		HostWorker(func(g *granary.Grain, key string) Worker { return w.construct(g, key) }, set.workers...),
	}, set.more...)
}

func (w *world) puppet(key string) PuppetRef { return GetPuppet(w.caller, key) }

// note records an event, and returns nil so that a script can end with it.
func (w *world) note(event string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
	return nil
}

// noting returns a script that records an event.
func (w *world) noting(event string) int {
	return w.s(func(context.Context, *puppet) error { return w.note(event) })
}

func (w *world) noted() []string {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.events)
}

func (w *world) wantEvents(t *testing.T, want ...string) {
	t.Helper()
	if got := w.noted(); !slices.Equal(got, want) {
		t.Fatalf("events:\n got %q\nwant %q", got, want)
	}
}

// Write collects the silos' logs.
func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.logged.Write(line)
}

func (w *world) log() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.logged.String()
}

// A snapshot is what a puppet knows of itself.
type snapshot struct {
	life, n int
	silo    granary.SiloID
}

func (w *world) inspect(t *testing.T, key string) (s snapshot) {
	t.Helper()
	seen := make(chan snapshot, 1)
	check(t, w.puppet(key).Do(t.Context(), w.s(func(_ context.Context, p *puppet) error {
		seen <- snapshot{p.life, p.tally.Value.N, p.Silo()}
		return nil
	})))
	return <-seen
}

// hostOf returns the silo that a puppet lives on.
func (w *world) hostOf(t *testing.T, key string) *granary.Silo {
	t.Helper()
	id := w.inspect(t, key).silo
	return w.hosts[slices.IndexFunc(w.hosts, func(s *granary.Silo) bool { return s.ID() == id })]
}

func increment(ctx context.Context, p *puppet) error {
	p.tally.Value.N++
	return p.tally.Write(ctx)
}

// setUp describes a world.
type setUp struct {
	puppets, workers []granary.HostOption
	more             []granary.GrainType
	configure        func(*granary.Config)
}

// A way is one of the paths that a call can take.
type way struct {
	name         string
	hosts        int
	copyLocally  bool
	callerIsHost bool
}

var (
	local   = way{name: "local", hosts: 1, copyLocally: true, callerIsHost: true}
	encoded = way{name: "encoded", hosts: 1, callerIsHost: true}
	remote  = way{name: "remote", hosts: 3, copyLocally: true}
)

func (y way) run(t *testing.T, set setUp, fn func(*testing.T, *world)) {
	t.Helper()
	w := new(world)
	simcluster.Run(t, simcluster.Config{
		Silos: y.hosts, Grains: w.grains(set), CopyLocally: y.copyLocally,
		Configure: func(c *granary.Config) {
			c.Logger = slog.New(slog.NewTextHandler(w, nil))
			if set.configure != nil {
				set.configure(c)
			}
		},
	}, func(t *testing.T, c *simcluster.Cluster) {
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(w.log())
			}
		})
		w.Cluster, w.caller = c, c.Silo(0)
		for i := range y.hosts {
			w.hosts = append(w.hosts, c.Silo(i))
		}
		if !y.callerIsHost {
			w.caller = c.Add([]granary.GrainType{}...)
			synctest.Wait()
		}
		fn(t, w)
	})
}

// everyWay runs a test on each path, since where a grain lives must change
// nothing but latency.
func everyWay(t *testing.T, set setUp, fn func(*testing.T, *world)) {
	t.Helper()
	for _, y := range []way{local, encoded, remote} {
		t.Run(y.name, func(t *testing.T) { y.run(t, set, fn) })
	}
}

// start makes a call on a goroutine, and returns once it has got as far as it
// can without time passing.
func start(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantError checks that err matches the given errors and holds the given
// strings, and that it claims no outcome but those given.
func wantError(t *testing.T, err error, wants ...any) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %v", wants)
	}
	for _, want := range wants {
		if target, ok := want.(error); ok && !errors.Is(err, target) {
			t.Fatalf("error %q does not match %q", err, target)
		}
		if text, ok := want.(string); ok && !strings.Contains(err.Error(), text) {
			t.Fatalf("error %q does not hold %q", err, text)
		}
	}
	for _, outcome := range []error{granary.ErrNotRun, granary.ErrUnknownOutcome} {
		if errors.Is(err, outcome) && !slices.Contains(wants, any(outcome)) {
			t.Fatalf("error %q also matches %q", err, outcome)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

package observed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

//granary:grain
type Probe interface {
	// Look describes the trace that its context has.
	Look(ctx context.Context) (string, error)
	//granary:oneway
	Glance(ctx context.Context) error
	// Glanced is what Look would have said in the last Glance.
	Glanced(ctx context.Context) (string, error)
	Relay(ctx context.Context, to ProbeRef) (string, error)
	Save(ctx context.Context) error
	Fail(ctx context.Context) error
	Panic(ctx context.Context) error
	// Block keeps the turn, and ignores its context.
	Block(ctx context.Context, d time.Duration) error
	MoveTo(ctx context.Context, silo granary.SiloID) error
	Remind(ctx context.Context, after time.Duration) error
}

type probe struct {
	grain   *granary.Grain
	saves   *granary.State[int]
	glanced string
}

func probes() []granary.GrainType {
	return []granary.GrainType{HostProbe(func(g *granary.Grain, _ string) Probe {
		return &probe{grain: g, saves: granary.NewState[int](g, "saves")}
	})}
}

type privateKey struct{}

func (*probe) Look(ctx context.Context) (string, error) {
	span, members := trace.SpanFromContext(ctx), strings.Split(baggage.FromContext(ctx).String(), ",")
	slices.Sort(members)
	c := span.SpanContext()
	return fmt.Sprintf("%v-%v-%v state=%v remote=%v recording=%v private=%v baggage=%s", c.TraceID(), c.SpanID(), c.TraceFlags(),
		c.TraceState(), c.IsRemote(), span.IsRecording(), ctx.Value(privateKey{}), strings.Join(members, ",")), nil
}

func (p *probe) Glance(ctx context.Context) (err error) {
	p.glanced, err = p.Look(ctx)
	return err
}

func (p *probe) Glanced(context.Context) (string, error)              { return p.glanced, nil }
func (*probe) Relay(ctx context.Context, to ProbeRef) (string, error) { return to.Look(ctx) }

func (p *probe) Save(ctx context.Context) error {
	return p.saves.Update(ctx, func(n *int) error { *n++; return nil })
}

func (*probe) Fail(context.Context) error  { return errors.New("no secret is safe") }
func (*probe) Panic(context.Context) error { panic("a secret") }

func (*probe) Block(_ context.Context, d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (p *probe) MoveTo(ctx context.Context, silo granary.SiloID) error {
	return p.grain.Migrate(ctx, silo)
}

func (p *probe) Remind(ctx context.Context, after time.Duration) error {
	return p.grain.SetReminder(ctx, "secret", granary.Schedule{At: p.grain.Now().Add(after)})
}

func (p *probe) OnReminder(ctx context.Context, _ granary.Tick) error { return p.Save(ctx) }

// run starts silos whose local calls take their usual path.
func run(t *testing.T, silos int, configure func(*granary.Config), fn func(*testing.T, *simcluster.Cluster)) {
	simcluster.Run(t, simcluster.Config{Silos: silos, Grains: probes(), Configure: configure, CopyLocally: true}, fn)
}

// place activates a grain on a silo.
func place(t *testing.T, on *granary.Silo, key string) ProbeRef {
	t.Helper()
	ref := GetProbe(on, key)
	_, err := ref.Glanced(granary.PlaceOn(t.Context(), on.ID()))
	check(t, err)
	return ref
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s:\n got %v\nwant %v", what, got, wanted)
	}
}

package observed

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
)

// sights returns what a callee sees of ctx, by every way that a call can go.
func sights(ctx context.Context, t *testing.T, c *simcluster.Cluster) map[string]string {
	here, there, client := c.Silo(0), c.Silo(1), c.Connect()
	a, b := place(t, here, "a"), place(t, here, "b")
	place(t, there, "c")
	seen := map[string]string{}
	note := func(way string) func(string, error) {
		return func(sight string, err error) {
			check(t, err)
			seen[way] = sight
		}
	}
	glance := func(way string, ref ProbeRef) {
		check(t, ref.Glance(ctx))
		time.Sleep(time.Second)
		note(way)(ref.Glanced(t.Context()))
	}
	hurried, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	note("local")(a.Look(ctx))
	note("local with a deadline")(a.Look(hurried))
	note("remote")(GetProbe(there, "a").Look(ctx))
	note("from a client")(GetProbe(client, "a").Look(ctx))
	note("local, then local")(a.Relay(ctx, b))
	note("local, then remote")(a.Relay(ctx, GetProbe(here, "c")))
	note("remote, then local")(GetProbe(there, "a").Relay(ctx, b))
	glance("one-way", a)
	glance("one-way from a client", GetProbe(client, "c"))
	check(t, a.MoveTo(t.Context(), there.ID()))
	time.Sleep(time.Second)
	glance("forwarded", GetProbe(client, "a"))
	return seen
}

func withMembers(ctx context.Context, t *testing.T, n int, value string) context.Context {
	bag := baggage.FromContext(ctx)
	for i := range n {
		m, err := baggage.NewMemberRaw(fmt.Sprintf("k%03d", i), value)
		check(t, err)
		bag, err = bag.SetMember(m)
		check(t, err)
	}
	return baggage.ContextWithBaggage(ctx, bag)
}

func TestEveryCalleeSeesTheCallersTraceWithNoSetUp(t *testing.T) {
	const none = "00000000000000000000000000000000-0000000000000000-00 state= remote=false recording=false private=<nil> baggage="
	members := func(n int, value string) string {
		var all []string
		for i := range n {
			all = append(all, fmt.Sprintf("k%03d=%s", i, value))
		}
		return strings.Join(all, ",")
	}
	long := strings.Repeat("x", 1000)
	for name, prepare := range map[string]func(context.Context, *testing.T) (context.Context, string){
		"nothing": func(ctx context.Context, _ *testing.T) (context.Context, string) { return ctx, none },
		"span and baggage": func(ctx context.Context, t *testing.T) (context.Context, string) {
			state, err := trace.ParseTraceState("vendor=7")
			check(t, err)
			ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
				TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, TraceState: state,
			}))
			ctx, span := sdktrace.NewTracerProvider().Tracer("").Start(withMembers(ctx, t, 1, "a, é"), "caller")
			return ctx, fmt.Sprintf("%v-%v-01 state=vendor=7 remote=true recording=false private=<nil> baggage=k000=a%%2C%%20%%C3%%A9",
				trace.TraceID{1}, span.SpanContext().SpanID())
		},
		"too many members": func(ctx context.Context, t *testing.T) (context.Context, string) {
			return withMembers(ctx, t, 100, "v"), none + members(64, "v")
		},
		"too much baggage": func(ctx context.Context, t *testing.T) (context.Context, string) {
			return withMembers(ctx, t, 100, long), none + members(8, long)
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 2, nil, func(t *testing.T, c *simcluster.Cluster) {
				ctx, wanted := prepare(context.WithValue(t.Context(), privateKey{}, "mine"), t)
				for way, sight := range sights(ctx, t, c) {
					want(t, way, sight, wanted)
				}
			})
		})
	}
}

func TestATraceIsNotMetadata(t *testing.T) {
	var carried []int
	count := func(config *granary.Config) {
		config.Incoming = []granary.Filter{func(ctx context.Context, _ granary.Call, next func(context.Context) error) error {
			carried = append(carried, len(granary.AllMetadata(ctx)))
			return next(ctx)
		}}
	}
	run(t, 1, count, func(t *testing.T, c *simcluster.Cluster) {
		_, err := GetProbe(c.Connect(), "a").Look(withMembers(t.Context(), t, 1, "v"))
		check(t, err)
		want(t, "pairs of metadata", fmt.Sprint(carried), "[0]")
	})
}

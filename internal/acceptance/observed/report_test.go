package observed

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store/memory"
)

// A backend takes what a cluster reports.
type backend struct {
	spans    *tracetest.SpanRecorder
	reader   *sdkmetric.ManualReader
	tracers  *sdktrace.TracerProvider
	meters   *sdkmetric.MeterProvider
	userData bool
}

func newBackend() *backend {
	b := &backend{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	b.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(b.spans))
	b.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(b.reader))
	return b
}

func (b *backend) configure(c *granary.Config) {
	c.TracerProvider, c.MeterProvider, c.TraceUserData, c.Limits.GrainCalls = b.tracers, b.meters, b.userData, 1
}

func encode(attributes ...attribute.KeyValue) string {
	set := attribute.NewSet(attributes...)
	return set.Encoded(attribute.DefaultEncoder())
}

// paths lists the spans that have ended, each after its ancestors, and forgets them.
func (b *backend) paths() string {
	ended := b.spans.Ended()
	b.spans.Reset()
	var path func(s sdktrace.ReadOnlySpan) string
	path = func(s sdktrace.ReadOnlySpan) string {
		own := s.SpanKind().String() + " " + s.Name()
		for _, parent := range ended {
			if parent.SpanContext().SpanID() == s.Parent().SpanID() {
				return path(parent) + " > " + own
			}
		}
		return own
	}
	var all []string
	for _, s := range ended {
		all = append(all, path(s))
	}
	slices.Sort(all)
	return strings.Join(all, "\n")
}

// series maps "name{attributes}" to its value, or for a histogram to its count, and
// then "name{attributes} sum" to its sum.
func (b *backend) series(t *testing.T) map[string]float64 {
	var collected metricdata.ResourceMetrics
	check(t, b.reader.Collect(t.Context(), &collected))
	all := map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			name := func(set attribute.Set) string { return m.Name + "{" + encode(set.ToSlice()...) + "}" }
			var points []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				points = data.DataPoints
			case metricdata.Gauge[int64]:
				points = data.DataPoints
			case metricdata.Histogram[int64]:
				for _, p := range data.DataPoints {
					all[name(p.Attributes)], all[name(p.Attributes)+" sum"] = float64(p.Count), float64(p.Sum)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					all[name(p.Attributes)], all[name(p.Attributes)+" sum"] = float64(p.Count), p.Sum
				}
			}
			for _, p := range points {
				all[name(p.Attributes)] = float64(p.Value)
			}
		}
	}
	return all
}

func TestSpansNestAlikeWhereverTheGrainLives(t *testing.T) {
	b := newBackend()
	run(t, 2, b.configure, func(t *testing.T, c *simcluster.Cluster) {
		place(t, c.Silo(0), "a")
		place(t, c.Silo(1), "b")
		b.paths()
		for i := range 2 {
			a := GetProbe(c.Silo(i), "a")
			sight, err := a.Relay(t.Context(), GetProbe(c.Silo(i), "b"))
			check(t, err, a.Save(t.Context()), a.Glance(t.Context()))
			time.Sleep(time.Minute) // nor do the runtime's own calls have spans
			want(t, "the method has its own span", strings.Contains(sight, "remote=false recording=true"), true)
			want(t, "spans", b.paths(), `client Probe/Glance
client Probe/Glance > server Probe/Glance
client Probe/Relay
client Probe/Relay > server Probe/Relay
client Probe/Relay > server Probe/Relay > client Probe/Look
client Probe/Relay > server Probe/Relay > client Probe/Look > server Probe/Look
client Probe/Save
client Probe/Save > server Probe/Save
client Probe/Save > server Probe/Save > internal update state Probe`)
		}
	})
}

func TestUserDataIsReportedOnlyWhenAskedFor(t *testing.T) {
	for _, asked := range []bool{false, true} {
		b := newBackend()
		b.userData = asked
		run(t, 1, b.configure, func(t *testing.T, c *simcluster.Cluster) {
			ref := GetProbe(c.Silo(0), "secret\xff")
			check(t, ref.Remind(t.Context(), time.Second))
			time.Sleep(time.Minute)
			_, _ = ref.Fail(t.Context()), ref.Panic(t.Context())
			failed := 0
			for _, s := range b.spans.Ended() {
				said := fmt.Sprint(s.Name(), s.Status().Description, s.Events())
				for _, a := range s.Attributes() {
					said += a.Value.AsString()
				}
				want(t, "user data in "+said, strings.Contains(said, "secret"), asked)
				want(t, "UTF-8 in "+said, utf8.ValidString(said), true)
				if s.Status().Code == codes.Error {
					failed++
				}
			}
			want(t, "failed spans", failed, 4)
			want(t, "user data in metrics", strings.Contains(fmt.Sprint(b.series(t)), "secret"), false)
		})
	}
}

// trouble makes three calls of Block on a grain with room for one in line: one that
// outlasts its caller, one that waits 3 s behind it, and one that is refused.
func trouble(t *testing.T, ref ProbeRef, meanwhile func()) {
	hurried, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	go ref.Block(hurried, 4*time.Second) //nolint:errcheck // the counts tell
	time.Sleep(time.Second)
	go ref.Block(t.Context(), 0) //nolint:errcheck // as above
	time.Sleep(time.Second / 2)
	want(t, "refused", ref.Block(t.Context(), 0) != nil, true)
	meanwhile()
	time.Sleep(5 * time.Second)
}

func TestMetricsTellHowCallsEnded(t *testing.T) {
	for caller := range 2 {
		b := newBackend()
		run(t, 2, b.configure, func(t *testing.T, c *simcluster.Cluster) {
			place(t, c.Silo(0), "a")
			silo := "{granary.cluster=default,granary.silo.address=" + c.Silo(0).ID().Addr() + "}"
			trouble(t, GetProbe(c.Silo(caller), "a"), func() {
				want(t, "waiting", b.series(t)["granary.silo.waiting_calls"+silo], 1)
			})
			series := b.series(t)
			for _, side := range []string{"client", "server"} {
				name := func(cause, status string) string {
					return "rpc." + side + ".call.duration{" + cause + "rpc.method=Probe/Block,rpc.status_code=" + status + ",rpc.system.name=granary}"
				}
				for _, name := range []string{name("", "OK"), name("error.type=overloaded,", "NOT_RUN"), name("error.type=timeout,", "UNKNOWN_OUTCOME")} {
					want(t, name, series[name], 1)
				}
				want(t, "seconds in line", int(series[name("", "OK")+" sum"]+0.5), 3)
			}
		})
	}
}

func TestMetricsShowASilosVitals(t *testing.T) {
	b := newBackend()
	run(t, 2, b.configure, func(t *testing.T, c *simcluster.Cluster) {
		s := c.Silo(0)
		vital := func(name string) float64 {
			value, ok := b.series(t)["granary.silo."+name+"{granary.cluster=default,granary.silo.address="+s.ID().Addr()+"}"]
			if !ok {
				return -1
			}
			return value
		}
		a, before := place(t, s, "a"), b.series(t)
		check(t, a.Save(t.Context()))
		after := b.series(t)
		for _, name := range []string{
			"granary.commit.duration{}", "granary.commit.writes{} sum",
			"granary.state.operation.duration{granary.grain.type=Probe,granary.state.operation=update}",
		} {
			want(t, name, after[name]-before[name], 1)
		}
		want(t, "bytes were committed", after["granary.commit.size{} sum"] > before["granary.commit.size{} sum"], true)

		_, err := a.Relay(t.Context(), a)
		want(t, "deadlocked", err != nil, true)
		go a.Block(t.Context(), time.Second) //nolint:errcheck // it only holds the turn
		time.Sleep(time.Millisecond)
		check(t, a.Glance(t.Context()), a.Glance(t.Context()))
		time.Sleep(2 * time.Second)
		for name, value := range map[string]float64{"activations": 1, "deadlocks": 1, "dropped_calls": 1, "members": 2, "lease_held": 1, "evictions": 0} {
			want(t, name, vital(name), value)
		}

		c.Isolate(s)
		time.Sleep(time.Minute)
		want(t, "lease while cut off", vital("lease_held"), 0)
		c.Heal()
		time.Sleep(time.Minute)
		want(t, "lease after rejoining", vital("lease_held"), 1)
		want(t, "evictions", vital("evictions"), 1)
		c.Stop(s)
		want(t, "a stopped silo", vital("lease_held"), -1)
	})
}

func TestAClientReportsItsCalls(t *testing.T) {
	b, db := newBackend(), memory.New()
	silo, err := granary.Start(t.Context(), granary.Config{Store: db, Grains: probes()})
	check(t, err)
	client, err := granary.Connect(t.Context(), granary.Config{Store: db, TracerProvider: b.tracers})
	check(t, err)
	sight, err := GetProbe(client, "a").Look(t.Context())
	check(t, err, client.Close(), silo.Stop(t.Context()))
	span := b.spans.Ended()[0]
	want(t, "the callee has the client's span", strings.Contains(sight, span.SpanContext().SpanID().String()), true)
	want(t, "attributes", encode(span.Attributes()...), "rpc.method=Probe/Look,rpc.status_code=OK,rpc.system.name=granary")
	want(t, "spans", b.paths(), "client Probe/Look")
}

func TestANilProviderIsNamed(t *testing.T) {
	_, err := granary.Start(t.Context(), granary.Config{
		Store: memory.New(), TracerProvider: (*sdktrace.TracerProvider)(nil), MeterProvider: (*sdkmetric.MeterProvider)(nil),
	})
	for _, field := range []string{"Config.TracerProvider", "Config.MeterProvider"} {
		want(t, fmt.Sprint(field, " in ", err), strings.Contains(fmt.Sprint(err), field), true)
	}
}

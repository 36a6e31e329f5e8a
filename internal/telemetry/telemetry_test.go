package telemetry

import (
	"context"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
)

func TestMethodNamesAreBounded(t *testing.T) {
	telemetry, err := New(Config{Meters: noop.NewMeterProvider()})
	if err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{}
	for i := range 2 * maxMethods {
		names[telemetry.Method("T", strconv.Itoa(i)).name] = true
	}
	if len(names) != maxMethods+1 || !names["_OTHER"] || telemetry.Method("T", "0").name != "T/0" {
		t.Errorf("there are %d names", len(names))
	}
}

func TestNoTraceCostsNothingToCarry(t *testing.T) {
	ctx := context.Background()
	if n := testing.AllocsPerRun(10, func() { ctx = Attach(ctx, Append(ctx, nil)) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzAttach(f *testing.F) {
	whole := Append(trace.ContextWithSpanContext(context.Background(),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})), nil)
	f.Add(whole[:10])
	f.Add([]byte(string(whole) + "a=1;p,b=%ff,=,c"))
	f.Add([]byte(strings.Repeat("\xff", 40)))
	f.Fuzz(func(t *testing.T, b []byte) {
		pass := func(b []byte) []byte { return Append(Attach(context.Background(), b), nil) }
		if once := pass(b); string(pass(once)) != string(once) {
			t.Fatalf("%q became %q at the next silo", once, pass(once))
		}
	})
}

func TestTheRootImportsNoSDK(t *testing.T) {
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", scope).Output()
	if err != nil {
		t.Fatal(err)
	}
	for path := range strings.Lines(string(imports)) {
		if strings.HasPrefix(path, "go.opentelemetry.io/") && (strings.Contains(path, "/sdk") || strings.Contains(path, "/exporters")) {
			t.Error(path)
		}
	}
}

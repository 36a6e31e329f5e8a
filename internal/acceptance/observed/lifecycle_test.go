package observed

import (
	"testing"
	"time"

	"github.com/granary/granary/internal/simcluster"
)

func TestAnActivationIsInTheTraceOfItsFirstCall(t *testing.T) {
	b := newBackend()
	run(t, 1, b.configure, func(t *testing.T, c *simcluster.Cluster) {
		for key, ref := range map[string]ProbeRef{"local": GetProbe(c.Silo(0), "a"), "remote": GetProbe(c.Connect(), "b")} {
			_, err := ref.Look(t.Context())
			check(t, err)
			want(t, key, b.paths(), `client Probe/Look
client Probe/Look > internal activate Probe
client Probe/Look > internal activate Probe > internal load state Probe
client Probe/Look > server Probe/Look`)
		}
		want(t, "activations", b.series(t)["granary.activation.duration{granary.grain.type=Probe}"], 2)
	})
}

func TestATickStartsATraceAndTellsHowLateItIs(t *testing.T) {
	b := newBackend()
	run(t, 1, b.configure, func(t *testing.T, c *simcluster.Cluster) {
		ref := GetProbe(c.Silo(0), "a")
		check(t, ref.Remind(t.Context(), 10*time.Second), ref.Block(t.Context(), 25*time.Second))
		b.paths()
		check(t, ref.Remind(t.Context(), 90*time.Second))
		time.Sleep(time.Minute)
		series := b.series(t)
		want(t, "ticks", series["granary.reminder.duration{granary.grain.type=Probe}"], 1)
		want(t, "seconds late", int(series["granary.reminder.lateness{granary.grain.type=Probe} sum"]), 15)
		b.paths()
		time.Sleep(time.Minute)
		want(t, "spans", b.paths(), "internal remind Probe\ninternal remind Probe > internal update state Probe")
	})
}

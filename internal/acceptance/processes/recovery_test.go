//go:build linux

package processes

import (
	"flag"
	"testing"
	"time"
)

var minute = flag.Duration("minute", time.Minute, "how long the benchmarks saturate the cores and keep the store away")

// figures are a run's measurements, by unit.
type figures map[string]float64

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// measure reports, for each store, the worst of each figure over the runs.
func measure(b *testing.B, run func(b *testing.B, spec string) figures) {
	for _, backend := range backends {
		b.Run(backend.name, func(b *testing.B) {
			worst := figures{"ns/op": 0} // hides a time that is mostly setting up
			for b.Loop() {
				for unit, n := range run(b, backend.spec(b)) {
					worst[unit] = max(worst[unit], n)
				}
			}
			for unit, n := range worst {
				b.ReportMetric(n, unit)
			}
		})
	}
}

func measureCalls(b *testing.B, change func(*cluster)) {
	measure(b, func(b *testing.B, spec string) figures {
		c := startCluster(b, spec, heavy, oneMachine())
		change(c)
		c.stopAndVerify()
		return figures{
			"calls":           float64(len(c.load.history())),
			"failed-calls":    float64(len(c.load.failed())),
			"longest-call-ms": ms(c.load.longest()),
		}
	})
}

func BenchmarkGracefulStop(b *testing.B)   { measureCalls(b, func(c *cluster) { c.leave(c.all[1]) }) }
func BenchmarkJoin(b *testing.B)           { measureCalls(b, (*cluster).join) }
func BenchmarkRollingRestart(b *testing.B) { measureCalls(b, (*cluster).restartInTurn) }

// measureLoss reports the time from a fault until the last of the grains that
// lived on the silo has answered again.
func measureLoss(b *testing.B, machines []machine, fault func(c *cluster, victim, survivor *process) time.Duration) {
	measure(b, func(b *testing.B, spec string) figures {
		c := startCluster(b, spec, heavy, machines)
		victim := c.all[1]
		took := fault(c, victim, c.all[0])
		if victim.running() {
			victim.kill()
		}
		c.stopAndVerify()
		return figures{"recovery-ms": ms(took)}
	})
}

func BenchmarkKillOnTheSameMachine(b *testing.B) { measureLoss(b, oneMachine(), (*cluster).crash) }
func BenchmarkKillOnAnotherMachine(b *testing.B) {
	measureLoss(b, separateMachines(b), (*cluster).crash)
}
func BenchmarkFreeze(b *testing.B) { measureLoss(b, oneMachine(), (*cluster).freeze) }

// The time runs from before the process is started.
func BenchmarkLoneSiloStart(b *testing.B) {
	measure(b, func(b *testing.B, spec string) figures {
		c := startCluster(b, spec, heavy, []machine{{}})
		firstAnswer := func() float64 {
			start := time.Now()
			p := c.start(machine{})
			ask[[]int64](p, "Entries", c.keys[0])
			took := time.Since(start)
			c.load.startWriters(p, c.keys)
			c.awaitWrites()
			return ms(took)
		}
		c.all[0].stop()
		afterStop := firstAnswer()
		c.all[1].kill()
		afterCrash := firstAnswer()
		c.stopAndVerify()
		return figures{"after-stop-ms": afterStop, "after-crash-ms": afterCrash}
	})
}

// Two clusters share the minute: one has no store, and the other saturates
// every core.
func BenchmarkSaturationAndOutage(b *testing.B) {
	measure(b, func(b *testing.B, spec string) figures {
		storeless := startCluster(b, spec, light, oneMachine())
		saturated := startCluster(b, spec, light, oneMachine())
		storeless.takeStoreAway()
		saturated.saturate(Saturation{For: *minute})
		storeless.giveStoreBack()
		result := figures{
			"saturation-evictions": float64(len(saturated.evicted())),
			"outage-evictions":     float64(len(storeless.evicted())),
		}
		saturated.stopAndVerify()
		storeless.stopAndVerify()
		return result
	})
}

package main

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"
)

// readings are what one measurement found.
type readings map[reading]float64

// A reading is named as the report shows it.
type reading string

const (
	figure      reading = "figure" // in the unit of the row's metric
	allocations reading = "allocations"
	p50         reading = "p50"
	p99         reading = "p99"
	p999        reading = "p99.9"
	peakRate    reading = "peak"
	offeredRate reading = "offered"
	sentRate    reading = "sent"
	pacerLag    reading = "pacer's p99 lag"
	bulkRate    reading = "4 MiB calls"
	lapses      reading = "samples without a lease"
	hostMemory  reading = "host's memory"
	hostGrowth  reading = "host's last third against its middle"
	ownMemory   reading = "callers' memory"
	ownGrowth   reading = "callers' last third against their middle"
)

type shownReading struct {
	reading
	format func(float64) string
}

var (
	costReadings = []shownReading{
		{p99, formatNanoseconds}, {allocations, func(v float64) string { return fmt.Sprintf("%.1f", v) }},
	}
	scheduleReadings = []shownReading{
		{peakRate, formatRate}, {offeredRate, formatRate}, {sentRate, formatRate},
		{p50, formatNanoseconds}, {p99, formatNanoseconds}, {p999, formatNanoseconds}, {pacerLag, formatNanoseconds},
		{bulkRate, formatRate}, {lapses, formatCount},
		{hostMemory, formatBytes}, {hostGrowth, formatShare}, {ownMemory, formatBytes}, {ownGrowth, formatShare},
	}
)

// A usage is what one process did while the figure was taken.
type usage struct {
	Mallocs uint64
	// Memory is the most live heap and stack in each third of the time.
	Memory [3]float64
	// Leased says that the process has a lease, and Lapses how often it was seen without.
	Leased bool
	Lapses int
}

// observe runs fn. It samples memory and the lease only in rows that strain them.
func (j job) observe(process string, r *row, n *node, fn func() error) (u usage, err error) {
	var sampler sync.WaitGroup
	stop := make(chan struct{})
	if r.arrivals.strains() {
		sampler.Go(func() { u.sample(n, stop) })
	}
	var before, after runtime.MemStats
	err = j.profiled(process, func() error {
		runtime.ReadMemStats(&before)
		defer runtime.ReadMemStats(&after)
		return fn()
	})
	close(stop)
	sampler.Wait()
	u.Mallocs = after.Mallocs - before.Mallocs
	return u, err
}

func (u *usage) sample(n *node, stop <-chan struct{}) {
	var (
		memory  = []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
		times   []time.Duration
		samples []float64
	)
	u.Leased = n.leaseHolds != nil
	start, tick := time.Now(), time.Tick(20*time.Millisecond)
	for running := true; running; {
		select {
		case <-tick:
		case <-stop:
			running = false
		}
		metrics.Read(memory)
		times = append(times, time.Since(start))
		samples = append(samples, float64(memory[0].Value.Uint64()+memory[1].Value.Uint64()))
		if u.Leased && !n.leaseHolds() {
			u.Lapses++
		}
	}
	for i, at := range times {
		third := 3 * at / (times[len(times)-1] + 1)
		u.Memory[third] = max(u.Memory[third], samples[i])
	}
}

func (found readings) addUsage(r *row, calls int64, here, there usage) {
	if r.arrivals == nil {
		found[allocations] = float64(here.Mallocs+there.Mallocs) / float64(calls)
	}
	if !r.arrivals.strains() {
		return
	}
	if here.Leased {
		found[lapses] = float64(here.Lapses + there.Lapses)
	}
	addMemory := func(most, growth reading, thirds [3]float64) {
		if found[most] = slices.Max(thirds[:]); thirds[1] > 0 {
			found[growth] = thirds[2] / thirds[1]
		}
	}
	addMemory(ownMemory, ownGrowth, here.Memory)
	addMemory(hostMemory, hostGrowth, there.Memory)
}

package meter

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/granary/granary/internal/bubble"
)

// call reports whether it was sampled.
func call(c *Counter, key string, took time.Duration, failed bool) bool {
	if !c.meter.On() {
		return false
	}
	arrived := time.Now().Add(-took)
	weight := c.Sample(arrived)
	c.Record(key, arrived, weight, failed)
	return weight > 0
}

func watched(t *testing.T, fn func(*testing.T, *Meter, *Counter)) {
	bubble.Test(t, func(t *testing.T) {
		m := New()
		m.Watch(time.Hour)
		time.Sleep(time.Minute)
		fn(t, m, m.Counter("T", "M"))
	})
}

// burst makes a million calls in a second, and returns how many were sampled.
func burst(c *Counter, key func(int) string) (samples int) {
	for i := range 1_000_000 {
		if call(c, key(i), time.Microsecond, i%100 == 0) {
			samples++
		}
		if i%1000 == 0 {
			time.Sleep(time.Millisecond)
		}
	}
	return samples
}

// near allows for some eight standard errors, since sampling cannot be seeded.
func near(got, want int64, tolerance float64) bool {
	return math.Abs(float64(got-want)) <= tolerance*float64(want)
}

func TestABusyMethodIsSampledAndAQuietOneIsExact(t *testing.T) {
	watched(t, func(t *testing.T, m *Meter, c *Counter) {
		samples := burst(c, func(int) string { return "k" })
		busy := m.Snapshot()
		if got := busy.Methods[0]; samples > 10_000 || !near(got.Calls, 1_000_000, 0.25) || got.Errors != 10_000 {
			t.Errorf("%d samples gave %d calls and %d errors", samples, got.Calls, got.Errors)
		}
		time.Sleep(window)
		for range 500 {
			call(c, "k", time.Millisecond, false)
			time.Sleep(2 * time.Millisecond)
		}
		d := m.Snapshot().Sub(busy)
		if got := d.Methods[0]; got.Calls != 500 || got.Latency.Mean() != time.Millisecond || d.Grains[0].Calls != 500 || d.Watched != window+time.Second {
			t.Errorf("500 quiet calls gave %+v", d)
		}
	})
}

func TestHotGrainsStandOutFromAMillionColdOnes(t *testing.T) {
	watched(t, func(t *testing.T, m *Meter, c *Counter) {
		for i := range MaxGrains - 1 { // these were far hotter once
			c.Record("old"+strconv.Itoa(i), time.Now(), 1<<30, false)
		}
		time.Sleep(2 * time.Minute)
		before := m.Snapshot()
		burst(c, func(i int) string {
			if i%4 == 1 {
				return "hot"
			}
			return strconv.Itoa(i)
		})
		after := m.Snapshot()
		top := after.Sub(before).Grains
		if len(after.Grains) != MaxGrains || len(m.hot.index) != MaxGrains ||
			top[0].ID.Key != "hot" || !near(top[0].Calls, 250_000, 0.5) || top[1].Calls != 1 {
			t.Errorf("of %d grains the first are %+v", len(after.Grains), top[:min(len(top), 2)])
		}
	})
}

func TestASlowGrainOutlastsManyQuickOnes(t *testing.T) {
	watched(t, func(t *testing.T, m *Meter, c *Counter) {
		call(c, "slow", 5*time.Second, false)
		for i := range 4 * MaxGrains {
			c.Record(strconv.Itoa(i), time.Now(), 1, false)
		}
		if !slices.ContainsFunc(m.Snapshot().Grains, func(g Grain) bool { return g.Time == 5*time.Second }) {
			t.Error("it is gone")
		}
	})
}

func TestItIsOnForTheLongestWatch(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		m := New()
		c := m.Counter("T", "M")
		for spell := range 2 {
			m.Watch(10 * time.Second)
			m.Watch(time.Second)
			for range 200 {
				call(c, "k", 0, false)
				time.Sleep(100 * time.Millisecond)
			}
			if s := m.Snapshot(); m.On() || s.Methods[0].Calls != int64(spell+1)*100 || s.Watched != time.Duration(spell+1)*10*time.Second {
				t.Errorf("on is %v, with %+v", m.On(), s)
			}
		}
	})
}

func TestSnapshotsOfTwoMeters(t *testing.T) {
	watched(t, func(t *testing.T, m *Meter, c *Counter) {
		other := New()
		other.Watch(time.Hour)
		call(c, "k", time.Second, true)
		call(other.Counter("T", "M"), "k", 0, false)
		a, b := m.Snapshot(), other.Snapshot()
		if d := b.Sub(a); len(d.Methods) != 1 || d.Methods[0].Calls != 1 {
			t.Errorf("a restarted silo gave %+v", d)
		}
	})
}

func TestQuantilesAreWithinABucket(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var halves [2]Histogram
	all := make([]time.Duration, 10_000)
	for i := range all {
		all[i] = time.Duration(math.Exp(random.Float64() * 25))
		if b := bucketOf(all[i]); all[i] < LowerBound(b) || all[i] >= LowerBound(b+1) {
			t.Fatalf("%v is in the bucket from %v", all[i], LowerBound(b))
		}
		halves[i%2].record(all[i], 1)
	}
	slices.Sort(all)
	for _, q := range []float64{0.3, 0.5, 0.99, 1} {
		if got, want := halves[0].Add(halves[1]).Quantile(q), all[int(q*float64(len(all)-1))]; !near(int64(got), int64(want), 0.25) {
			t.Errorf("quantile %v is %v, want %v", q, got, want)
		}
	}
}

package meter

import (
	"math/bits"
	"time"
)

// A Histogram counts durations in buckets that are the same on every silo: four to
// each doubling, from 256 ns up. Its methods leave it as it is.
type Histogram struct {
	// Counts may stop short of the last bucket.
	Counts []int64
	Sum    time.Duration
}

// tick is the width of the narrowest buckets.
const tick = 64 * time.Nanosecond

func bucketOf(d time.Duration) int {
	ticks := uint64(max(d, 0) / tick)
	shift := max(bits.Len64(ticks)-3, 0)
	return 4*shift + int(ticks>>shift)
}

// LowerBound returns the shortest duration that a bucket holds.
func LowerBound(bucket int) time.Duration {
	shift := max(bucket/4-1, 0)
	return time.Duration(bucket-4*shift) << shift * tick
}

func (h *Histogram) record(d time.Duration, weight int64) {
	i := bucketOf(d)
	if short := i + 1 - len(h.Counts); short > 0 {
		h.Counts = append(h.Counts, make([]int64, short)...)
	}
	h.Counts[i] += weight
	h.Sum += time.Duration(weight) * d
}

// Add returns the histogram of both.
func (h Histogram) Add(other Histogram) Histogram { return h.combine(other, 1) }

// Sub returns what h has gained since it was earlier.
func (h Histogram) Sub(earlier Histogram) Histogram { return h.combine(earlier, -1) }

func (h Histogram) combine(other Histogram, sign int64) Histogram {
	counts := make([]int64, max(len(h.Counts), len(other.Counts)))
	copy(counts, h.Counts)
	for i, n := range other.Counts {
		counts[i] += sign * n
	}
	return Histogram{counts, h.Sum + time.Duration(sign)*other.Sum}
}

// Count returns the number of durations.
func (h Histogram) Count() (n int64) {
	for _, count := range h.Counts {
		n += count
	}
	return n
}

// Mean returns the mean duration, or 0 if there is none.
func (h Histogram) Mean() time.Duration { return h.Sum / time.Duration(max(h.Count(), 1)) }

// Quantile estimates the duration that the fraction q of all are below. It is 0 if
// there are none.
func (h Histogram) Quantile(q float64) time.Duration {
	rank := min(max(q, 0), 1) * float64(h.Count())
	for i, n := range h.Counts {
		if n > 0 && rank <= float64(n) {
			low, high := LowerBound(i), LowerBound(i+1)
			return low + time.Duration(float64(high-low)*rank/float64(n))
		}
		rank -= float64(n)
	}
	return 0
}

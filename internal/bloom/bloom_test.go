package bloom

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func number(n uint64) Digest {
	var key [8]byte
	binary.BigEndian.PutUint64(key[:], n)
	return Hash(key[:])
}

func mustShape(t *testing.T, capacity int, rate float64) Shape {
	t.Helper()
	shape, err := NewShape(capacity, rate)
	if err != nil {
		t.Fatal(err)
	}
	return shape
}

func TestDefaultFollowsFromItsCapacityAndRate(t *testing.T) {
	if got := mustShape(t, 100_000, 0.00001); got != Default {
		t.Fatalf("got %+v, want %+v", got, Default)
	}
}

func TestBadShapesAreRefused(t *testing.T) {
	for _, c := range []struct {
		capacity int
		rate     float64
		want     string
	}{
		{0, 0.1, "at least 1"}, {-1, 0.1, "at least 1"},
		{1, 0, "1e-15 to 0.5"}, {1, 1, "1e-15 to 0.5"}, {1, math.NaN(), "1e-15 to 0.5"},
		{math.MaxInt, 0.1, "limit of 1048576"},
	} {
		if _, err := NewShape(c.capacity, c.rate); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("NewShape(%d, %g): got %v, want %q", c.capacity, c.rate, err, c.want)
		}
	}
}

func TestRateOfAFullSegment(t *testing.T) {
	const absent = 10_000_000
	for _, shape := range []Shape{Default, mustShape(t, 100, 1e-9)} {
		first := rand.New(rand.NewPCG(1, 2)).Uint64()
		segment := shape.NewSegment()
		for i := range uint64(shape.Capacity) {
			segment.Add(number(first - i))
		}
		segment, err := shape.Load(segment.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		for i := range uint64(shape.Capacity) {
			if !segment.Has(number(first - i)) {
				t.Fatalf("%+v: key %d is missing", shape, i)
			}
		}
		positives := 0.0
		for i := range uint64(absent) {
			if segment.Has(number(first + 1 + i)) {
				positives++
			}
		}
		t.Logf("%+v: %v false positives among %d absent keys", shape, positives, absent)
		if want := absent * shape.Rate; math.Abs(positives-want) > 3*math.Sqrt(want) {
			t.Errorf("%+v: that is over three standard deviations from %v", shape, want)
		}
	}
}

func TestStoredFormat(t *testing.T) {
	shape := mustShape(t, 10, 0.01)
	segment := shape.NewSegment()
	segment.Add(Hash(nil))
	segment.Add(Hash([]byte("granary")))
	if got, want := hex.EncodeToString(segment.Bytes()), "010548804220000808050200"; got != want {
		t.Errorf("got %s, want %s: stored filters would lose their keys", got, want)
	}
	if _, err := shape.Load(segment.Bytes()[1:]); err == nil {
		t.Error("a cut segment was loaded")
	}
}

func TestAKeyAllocatesNothing(t *testing.T) {
	segment, key := Default.NewSegment(), []byte("key")
	if n := testing.AllocsPerRun(10, func() { segment.Add(Hash(key)); segment.Has(Hash(key)) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func BenchmarkAdd(b *testing.B) {
	segment := Default.NewSegment()
	for i := uint64(0); b.Loop(); i++ {
		segment.Add(number(i))
	}
}

package membership

import (
	"testing"
	"time"
)

func TestLeaseNeedsBothClocks(t *testing.T) {
	now := time.Now()
	past, future := now.Add(-sec), now.Add(sec)
	for name, c := range map[string]struct {
		term  term
		holds bool
	}{
		"both ahead":          {term{future, future.UnixNano()}, true},
		"machine suspended":   {term{future, past.UnixNano()}, false},
		"wall clock set back": {term{past, future.UnixNano()}, false},
	} {
		l := newLease()
		if l.set(&c.term); l.Holds(now) != c.holds {
			t.Errorf("%s: Holds = %t", name, !c.holds)
		}
	}
}

func TestEndedLeaseStaysEnded(t *testing.T) {
	l := newLease()
	l.end()
	if l.renew(time.Now()); l.Holds(time.Now()) {
		t.Error("a late heartbeat revived the lease")
	}
	wantErr(t, l.Wait(t.Context()), ErrLeaseEnded)
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	n, now := New(Config{}), time.Now()
	n.lease.renew(now)
	if allocs := testing.AllocsPerRun(100, func() {
		n.Lease().Holds(now)
		n.Saw(n.View().Number)
		_, _ = n.AtLeast(t.Context(), 0)
	}); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkHolds(b *testing.B) {
	l, now := newLease(), time.Now()
	l.renew(now)
	for b.Loop() {
		l.Holds(now)
	}
}

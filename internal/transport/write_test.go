package transport

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/fault"
)

func TestFullQueueHoldsSendersUntilTheirDeadline(t *testing.T) {
	for _, size := range []int{pieceBytes, 1 << 20} {
		inBubble(t, func(w *world) {
			a, b, c := w.pair()
			w.sim.Block(a.host, b.host)
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			defer cancel()
			m, sent := Message{Body: make([]byte, size)}, 0
			var err error
			for ; err == nil && sent*size < 2*bulkLaneBytes; sent++ {
				err = c.Send(ctx, hold, m)
			}
			w.fails(err, ErrNotSent, fault.ErrOverloaded, context.DeadlineExceeded)
			w.fails(<-goCall(w.Context(), c, hold, m.Body, time.Now().Add(time.Second)),
				ErrNotSent, fault.ErrOverloaded, context.DeadlineExceeded)

			waiting := goCall(w.Context(), c, echo, m.Body, never)
			synctest.Wait()
			w.sim.Heal()
			w.ok(<-waiting)
			if len(b.held) != sent-1 {
				w.Fatalf("%d accepted, %d handled", sent-1, len(b.held))
			}
		})
	}
}

func TestPeerThatReadsNothingIsDisconnected(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		w.sim.Block(a.host, b.host)
		w.fails(<-goCall(w.Context(), c, echo, noise(1<<20), never), ErrLost, errStalled)
		if got := <-a.lost; got != b.id {
			w.Fatalf("lost %v", got)
		}
	})
}

func TestReplyBacklogIsBounded(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		w.sim.Block(b.host, a.host)
		result := goCall(w.Context(), c, hold, nil, never)
		h := <-b.held
		setBacklog := func(n int) {
			h.Conn.mu.Lock()
			defer h.Conn.mu.Unlock()
			h.Conn.out.bulkBytes = n
		}
		// With the writer stuck, the backlog can be feigned rather than allocated.
		for range 5 {
			h.Conn.Reply(h.ID+1, Message{Body: noise(pieceBytes)})
		}
		synctest.Wait()
		setBacklog(replyBacklogBytes)
		h.Conn.Reply(h.ID, Message{})
		setBacklog(0)
		w.sim.Heal()
		w.fails(<-result, ErrLost, fault.ErrOverloaded)

		synctest.Wait()
		setBacklog(backlogBytes)
		h.Conn.Reply(h.ID, Message{})
		w.logged(b, "272 MiB unread")
	})
}

// Each frame is made to look lone, so that it is the sender's own write that
// meets the full socket.
func TestReplyBacklogIsBoundedInSum(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		const others = nodeBacklogBytes - 1 // feigned
		w.sim.Block(b.host, a.host)
		result := goCall(w.Context(), c, hold, nil, never)
		h := <-b.held
		for range 2 { // the first round blocks the writer
			for range 5 {
				h.Conn.Reply(h.ID+1, Message{Body: noise(pieceBytes)})
			}
			synctest.Wait()
		}
		b.backlog.Add(others)
		h.Conn.Reply(h.ID, Message{})
		w.echoes(w.start("c").dial(b))
		w.sim.Heal()
		w.fails(<-result, ErrLost, fault.ErrOverloaded, "all peers")
		if synctest.Wait(); b.backlog.Load() != others {
			t.Errorf("%d bytes are still charged", b.backlog.Load()-others)
		}
	})
}

func TestFullSocketNeverBlocksASender(t *testing.T) {
	w := onTCP(t)
	resume := make(chan struct{})
	unstall := sync.OnceFunc(func() { close(resume) })
	defer unstall()
	var handled atomic.Int64
	_, _, c := w.pair(serving(func(Request) {
		<-resume
		handled.Add(1)
	}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m, sent := Message{Body: noise(pieceBytes)}, int64(0)
	for full := false; !full; sent++ {
		c.quiet.Store(true)
		w.ok(c.Send(ctx, custom, m))
		runtime.Gosched()
		c.mu.Lock()
		full = len(c.out.main) >= mainLaneBytes
		c.mu.Unlock()
	}
	unstall()
	w.echoes(c)
	if got := handled.Load(); got != sent {
		t.Fatalf("%d sent, %d handled", sent, got)
	}
}

// countWrites counts a connection's system calls. The connection must be new.
func countWrites(t *testing.T, c *Conn) *atomic.Int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	try, writes := c.link.try, new(atomic.Int64)
	if try == nil {
		t.Skip("sockets here cannot be written without waiting")
	}
	c.link.try = func(p []byte) int {
		writes.Add(1)
		return try(p)
	}
	return writes
}

func TestLoneFramesLeaveAtOnceAndFloodsInBatches(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // No write then overlaps a send by luck.
	w := onTCP(t)
	_, _, c := w.pair()
	writes := countWrites(t, c)
	w.ok(c.Send(t.Context(), echo, Message{}))
	if writes.Load() != 1 {
		t.Fatal("a lone frame had not left when Send returned")
	}

	const callers, calls = 100, 50
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for range calls {
				must(c.Call(t.Context(), echo, Message{}, never, nil)).Release()
			}
		})
	}
	wg.Wait()
	if n := writes.Load(); n > callers*calls/10 {
		t.Fatalf("%d calls took %d writes", callers*calls, n)
	}
}

func TestBuffersShrinkAfterABurst(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		w.sim.Block(a.host, b.host)
		for range 60 {
			w.ok(c.Send(w.Context(), echo, Message{Body: make([]byte, pieceBytes)}))
		}
		w.sim.Heal()
		w.ok(<-goCall(w.Context(), c, echo, noise(4<<20), never))
		synctest.Wait()
		if most := max(cap(c.batch), cap(c.out.main), cap(c.link.out), cap(c.link.held)); most > keptBufferBytes {
			w.Fatalf("a buffer still holds %d bytes", most)
		}
	})
}

type ignored struct{}

func (ignored) Cancel() {}

// roundTrip returns one whole call, as the router makes it, over TCP and TLS.
func roundTrip(t testing.TB, size int) func() {
	a, b, _ := onTCP(t).pair(serving(func(r Request) {
		r.Conn.Track(r.ID, ignored{})
		r.Conn.Reply(r.ID, r.Message)
	}))
	m, deadline := Message{Body: noise(size)}, time.Now().Add(time.Hour)
	return func() {
		c := must(a.Conn(context.Background(), b.id))
		must(c.Call(context.Background(), custom, m, deadline, nil)).Release()
	}
}

func TestCallAllocations(t *testing.T) {
	if bubble.Racing() {
		t.Skip("the race detector makes pools drop items")
	}
	const inTLS = 2 // crypto/tls allocates once for each read of a socket.
	if n := testing.AllocsPerRun(500, roundTrip(t, 1024)); n > inTLS {
		t.Fatalf("a call allocates %v times", n)
	}
}

func BenchmarkCall(b *testing.B) {
	call := roundTrip(b, 32)
	b.ReportAllocs()
	for b.Loop() {
		call()
	}
}

func BenchmarkManyCallers(b *testing.B) {
	for name, size := range map[string]int{"32B": 32, "1KiB": 1024} {
		b.Run(name, func(b *testing.B) {
			call := roundTrip(b, size)
			b.ReportAllocs()
			b.SetParallelism(max(1, 256/runtime.GOMAXPROCS(0)))
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					call()
				}
			})
		})
	}
}

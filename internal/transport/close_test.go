package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/fault"
)

// Under traffic, whichever end closes, a message is handled once if it was
// accepted, and never if it was not.
func TestGracefulCloseLosesNothing(t *testing.T) {
	inBoth(t, func(w *world) {
		if w.sim != nil {
			w.sim.SetDelay(time.Millisecond)
		}
		for round := range 12 {
			const senders = 12
			var handled, accepted [senders]atomic.Int64
			var total atomic.Int64
			var wg sync.WaitGroup
			busy := make(chan struct{})
			a, b, c := w.pair(serving(func(r Request) {
				handled[binary.LittleEndian.Uint16(r.Body)].Add(1)
				if total.Add(1) == int64(1+10*round) {
					close(busy)
				}
				go r.Conn.Reply(r.ID, Message{})
			}))
			for i := range senders {
				m := Message{Body: make([]byte, []int{2, 9000, 2 * pieceBytes}[i%3])}
				binary.LittleEndian.PutUint16(m.Body, uint16(i))
				wg.Go(func() {
					for n := 0; ; n++ {
						var err error
						if i%2 == 0 && n%4 != 3 {
							err = c.Send(w.Context(), custom, m)
						} else {
							_, err = c.Call(w.Context(), custom, m, never, nil)
						}
						if err != nil {
							if !errors.Is(err, ErrNotSent) {
								w.Errorf("round %d: %v", round, err)
							}
							return
						}
						accepted[i].Add(1)
					}
				})
			}
			<-busy
			var closing sync.WaitGroup
			for _, s := range [][]*silo{{b}, {a}, {a, b}}[round%3] {
				closing.Go(func() {
					if err := s.Close(w.Context()); err != nil {
						w.Error(err)
					}
				})
			}
			closing.Wait()
			wg.Wait()
			for i := range senders {
				if got, want := handled[i].Load(), accepted[i].Load(); got != want {
					w.Fatalf("round %d, sender %d: %d accepted, %d handled", round, i, want, got)
				}
			}
			if len(a.lost)+len(b.lost) > 0 {
				w.Fatalf("round %d: a graceful close was reported as a loss:\n%s%s", round, &a.logs, &b.logs)
			}
			a.kill()
			b.kill()
		}
	})
}

func TestCloseWaitsForReplies(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		result := goCall(w.Context(), c, hold, nil, never)
		h := <-b.held
		closed := async(func() error { return b.Close(w.Context()) })
		time.Sleep(time.Hour)
		if len(closed)+len(result) > 0 {
			w.Fatal("Close did not wait for the reply")
		}
		w.fails(c.Send(w.Context(), echo, Message{}), ErrNotSent, ErrGone)
		_, err := a.Conn(w.Context(), b.id)
		w.fails(err, ErrNotSent, ErrGone)
		_, err = b.Conn(w.Context(), a.id)
		w.fails(err, ErrNotSent, fault.ErrStopped)

		h.Conn.Reply(h.ID, Message{Body: noise(1 << 20)})
		w.ok(<-result)
		w.ok(<-closed)
	})
}

func TestCloseDeliversQueuedOneWays(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		w.sim.Block(a.host, b.host)
		w.ok(c.Send(w.Context(), hold, Message{Body: noise(4 << 20)}))
		time.AfterFunc(time.Second, w.sim.Heal)
		w.ok(a.Close(w.Context()))
		if len(b.held) != 1 {
			w.Fatal("the message was lost")
		}
	})
}

func TestCloseTurnsAbrupt(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		result := goCall(w.Context(), c, hold, nil, never)
		h := <-b.held
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		if err := b.Close(ctx); !errors.Is(err, context.DeadlineExceeded) {
			w.Fatalf("Close = %v", err)
		}
		<-h.cancelled
		w.fails(<-result, ErrLost)
		if got := <-a.lost; got != b.id {
			w.Fatalf("lost %v", got)
		}
	})
}

func TestCloseGivesUpOnASilentPeer(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, _ := w.pair()
		w.sim.Partition(a.host, b.host)
		w.ok(a.Close(w.Context()))
		w.logged(a, "did not acknowledge the close")
	})
}

func TestBrokenConnectionIsReportedAndRedialed(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		result := goCall(w.Context(), c, hold, nil, never)
		h := <-b.held
		b.host.Break()
		w.fails(<-result, ErrLost, "reset")
		<-h.cancelled
		if <-a.lost != b.id || <-b.lost != a.id {
			w.Fatal("the wrong silo was reported lost")
		}
		w.fails(c.Send(w.Context(), echo, Message{}), ErrNotSent)
		w.echoes(a.dial(b))

		late := &heldRequest{cancelled: make(chan struct{})}
		h.Conn.Track(h.ID, late)
		<-late.cancelled
	})
}

func TestDrop(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		outbound := goCall(w.Context(), c, hold, nil, never)
		goCall(w.Context(), b.dial(a), hold, nil, never)
		inbound := <-a.held
		w.sim.Partition(a.host, b.host)
		synctest.Wait()
		a.Drop(b.id)
		w.fails(<-outbound, ErrLost, ErrGone)
		<-inbound.cancelled

		dialed := async(func() error {
			_, err := a.Conn(w.Context(), b.id)
			return err
		})
		synctest.Wait()
		a.Drop(b.id)
		w.fails(<-dialed, ErrNotSent, ErrGone)
		if len(a.lost) > 0 {
			w.Fatal("Drop was reported as a loss")
		}
	})
}

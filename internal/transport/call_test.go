package transport

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
)

func TestConcurrentCallsOfEverySize(t *testing.T) {
	inBoth(t, func(w *world) {
		_, _, c := w.pair()
		var wg sync.WaitGroup
		for i, size := range []int{0, 1, 1000, 16 << 10, pieceBytes - 1, pieceBytes, pieceBytes + 1, 300_000, MaxBodyBytes} {
			wg.Go(func() {
				m := Message{Body: noise(size)}
				if i%2 == 0 {
					m.Meta = map[string]string{"trace": "\x00\xff", "": ""}
				}
				for range 1 + (1<<20)/(size+10_000) {
					r, err := c.Call(w.Context(), echo, m, never, nil)
					if err != nil || !bytes.Equal(r.Body, m.Body) || !maps.Equal(r.Meta, m.Meta) {
						w.Errorf("the echo of %d bytes differs (error: %v)", size, err)
						return
					}
					r.Release()
				}
			})
		}
		wg.Wait()
	})
}

func TestOversizedMessagesFailAlone(t *testing.T) {
	inBubble(t, func(w *world) {
		_, b, c := w.pair()
		huge := Message{Body: make([]byte, MaxBodyBytes+1)}
		w.fails(c.Send(w.Context(), echo, huge), ErrNotSent, ErrTooLarge, "17825792")
		meta := Message{Meta: map[string]string{"k": strings.Repeat("v", MaxMetaBytes)}}
		w.fails(c.Send(w.Context(), echo, meta), ErrNotSent, ErrTooLarge, "metadata")

		result := goCall(w.Context(), c, hold, nil, never)
		h := <-b.held
		h.Conn.Reply(h.ID, huge)
		w.fails(<-result, ErrLost, "too large")
		w.echoes(c)
	})
}

func TestUnknownService(t *testing.T) {
	inBubble(t, func(w *world) {
		_, b, c := w.pair()
		w.fails(<-goCall(w.Context(), c, 99, nil, never), ErrNotSent, "unknown service 99")
		w.ok(c.Send(w.Context(), 98, Message{}))
		w.logged(b, "unknown service 98")
	})
}

func TestCancellationReachesThePeer(t *testing.T) {
	inBoth(t, func(w *world) {
		_, b, c := w.pair()
		ctx, cancel := context.WithCancel(w.Context())
		result := goCall(ctx, c, hold, nil, never)
		h := <-b.held
		cancel()
		w.fails(<-result, ErrLost, context.Canceled)
		<-h.cancelled
		h.Conn.Reply(h.ID, Message{})
		w.echoes(c)
		w.fails(<-goCall(ctx, c, hold, nil, never), ErrNotSent, context.Canceled)
	})
}

func TestCancellationFollowsALargeRequest(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		w.sim.Block(a.host, b.host)
		w.fails(<-goCall(w.Context(), c, hold, noise(2<<20), time.Now().Add(time.Second)), ErrLost)
		w.sim.Heal()
		<-(<-b.held).cancelled
	})
}

func TestDeadlines(t *testing.T) {
	inBubble(t, func(w *world) {
		_, b, c := w.pair()
		var wg sync.WaitGroup
		millis := []int{30_000, 5, 1000, 990, 1010, 1060, 200, 60_000, 1}
		for _, ms := range millis {
			deadline := time.Now().Add(time.Duration(ms) * time.Millisecond)
			result := goCall(w.Context(), c, hold, nil, deadline)
			synctest.Wait()
			wg.Go(func() {
				err := <-result
				if late := time.Since(deadline); late < 0 || late > 100*time.Millisecond ||
					!errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, ErrLost) {
					w.Errorf("a call with %d ms ended %v late: %v", ms, late, err)
				}
			})
		}
		wg.Wait()
		for range millis {
			<-(<-b.held).cancelled
		}
		w.fails(<-goCall(w.Context(), c, hold, nil, time.Now()), ErrNotSent, context.DeadlineExceeded)
	})
}

func TestTagAndSendingBack(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		result := async(func() error {
			_, err := c.Call(w.Context(), hold, Message{}, never, "tag")
			return err
		})
		h := <-b.held
		w.ok(h.Conn.Send(w.Context(), hold, Message{}))
		back := <-a.held
		if h.Conn.Peer() != a.id || back.Conn != c || back.ID != 0 || c.Tag(h.ID) != "tag" {
			w.Fatalf("peer %v, id %d, tag %v", h.Conn.Peer(), back.ID, c.Tag(h.ID))
		}
		h.Conn.Reply(h.ID, Message{})
		w.ok(<-result)
		if tag := c.Tag(h.ID); tag != nil {
			w.Fatalf("tag after the reply = %v", tag)
		}
	})
}

func TestViewPrecedesMessages(t *testing.T) {
	inBubble(t, func(w *world) {
		var view atomic.Uint64
		var seen []uint64 // by b, with 0 for each request
		a := w.start("a", func(cfg *Config) { cfg.View = view.Load })
		back := make(chan uint64, 10)
		a2 := w.start("a2", func(cfg *Config) { cfg.SawView = func(v uint64) { back <- v } })
		b := w.start("b", func(cfg *Config) { cfg.SawView = func(v uint64) { seen = append(seen, v) } },
			serving(func(Request) { seen = append(seen, 0) }))
		for _, v := range []uint64{3, 3, 7} {
			view.Store(v)
			w.ok(a.dial(b).Send(w.Context(), custom, Message{}))
		}
		w.echoes(a2.dial(a))
		synctest.Wait()
		if want := []uint64{3, 0, 0, 7, 0}; !slices.Equal(seen, want) || len(back) != 1 || <-back != 7 {
			w.Fatalf("saw %v, want %v, and 7 before the reply", seen, want)
		}
	})
}

func TestSmallFramesOvertakeLargeCallsButNotOneWays(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b, c := w.pair()
		large := noise(4 << 20)
		for _, oneWay := range []bool{false, true} {
			w.sim.Block(a.host, b.host)
			if oneWay {
				w.ok(c.Send(w.Context(), hold, Message{Body: large}))
			} else {
				goCall(w.Context(), c, hold, large, never)
			}
			synctest.Wait()
			w.ok(c.Send(w.Context(), hold, Message{}))
			w.sim.Heal()
			if first, _ := <-b.held, <-b.held; (len(first.Body) > 0) != oneWay {
				w.Fatalf("behind a large message (one-way: %v), the first to arrive had %d bytes", oneWay, len(first.Body))
			}
		}
	})
}

func TestAskAndAnswer(t *testing.T) {
	inBubble(t, func(w *world) {
		var returned atomic.Int64
		a, b, c := w.pair(serving(Answer(func(ctx context.Context, from ident.SiloID, body []byte) ([]byte, error) {
			switch string(body) {
			case "who":
				return []byte(from.String()), nil
			case "fail":
				return nil, errors.New("no such range\x1b")
			}
			<-ctx.Done()
			time.Sleep(time.Second)
			returned.Add(1)
			return nil, ctx.Err()
		})))
		if got := must(a.Ask(w.Context(), b.id, custom, []byte("who"))); string(got) != a.id.String() {
			w.Fatalf("from = %s", got)
		}
		_, err := a.Ask(w.Context(), b.id, custom, []byte("fail"))
		w.fails(err, ErrLost, `no such range\x1b`)

		w.fails(<-goCall(w.Context(), c, custom, nil, time.Now().Add(time.Second)), ErrLost)
		time.Sleep(2 * time.Second)
		if returned.Swap(0) != 1 {
			w.Fatal("the answer was not cancelled with its asker")
		}

		const parked = 32
		body := make([]byte, answerBudget/parked-answerOverhead)
		for range parked {
			w.ok(c.Send(w.Context(), custom, Message{Body: body}))
		}
		_, err = a.Ask(w.Context(), b.id, custom, []byte("who"))
		w.fails(err, ErrNotSent, fault.ErrOverloaded, "256 MiB")
		b.kill()
		if n := returned.Load(); n != parked {
			w.Fatalf("Close returned after %d of %d answers", n, parked)
		}
	})
}

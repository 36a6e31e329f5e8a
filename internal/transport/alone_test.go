package transport

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"
)

type taskFunc func()

func (f taskFunc) Run() { f() }

// runningAlone serves requests with work, between reads whenever it may.
func runningAlone(work func(body string)) func(*Config) {
	return serving(func(r Request) {
		body := string(r.Body)
		task := taskFunc(func() {
			work(body)
			r.Conn.Reply(r.ID, Message{Body: []byte(body)})
		})
		if r.Conn.Alone() {
			r.Conn.RunAlone(task)
		} else {
			go task()
		}
	})
}

func callCustom(ctx context.Context, c *Conn, body string, deadline time.Time) error {
	reply, err := c.Call(ctx, custom, Message{Body: []byte(body)}, deadline, nil)
	if err != nil {
		return err
	}
	defer reply.Release()
	if string(reply.Body) != body {
		return errors.New("the reply to " + body + " is " + string(reply.Body))
	}
	return nil
}

func TestWorkThatBlocksBetweenReadsHoldsUpNobody(t *testing.T) {
	began, release := make(chan struct{}, 1), make(chan struct{})
	defer close(release)
	_, _, c := onTCP(t).pair(runningAlone(func(body string) {
		if body == "block" {
			began <- struct{}{}
			<-release
		}
	}))
	for round := range 20 {
		for range 10 { // the read turns of both ends pass to those who want the frames
			if err := callCustom(t.Context(), c, "warm", never); err != nil {
				t.Fatal(err)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		deadline, want := never, context.Canceled
		if round%2 == 0 {
			deadline, want = time.Now().Add(20*time.Millisecond), context.DeadlineExceeded
		}
		other := make(chan error, 1)
		go func() {
			<-began
			other <- callCustom(t.Context(), c, "other", never)
			if deadline.IsZero() {
				cancel()
			}
		}()
		if err := callCustom(ctx, c, "block", deadline); errors.Is(err, ErrNotSent) {
			began <- struct{}{} // its deadline passed before it could leave
		} else if !errors.Is(err, want) {
			t.Fatalf("the blocked call: %v", err)
		}
		if err := <-other; err != nil {
			t.Fatal(err)
		}
		cancel()
	}
}

func TestReadTurnPassesAmongCallersThatComeAndGo(t *testing.T) {
	a, b, c := onTCP(t).pair(runningAlone(func(string) {}))
	var callers sync.WaitGroup
	for caller := range uint64(3) {
		callers.Go(func() {
			rng := rand.New(rand.NewPCG(1, caller))
			for i := range 2000 {
				ctx, cancel := context.WithCancel(t.Context())
				impatient := rng.IntN(10) == 0
				if impatient {
					time.AfterFunc(time.Duration(rng.IntN(60))*time.Microsecond, cancel)
				}
				if err := callCustom(ctx, c, strconv.Itoa(i), never); err != nil && (!impatient || !errors.Is(err, context.Canceled)) {
					t.Error(err)
				}
				if cancel(); rng.IntN(20) == 0 {
					time.Sleep(time.Duration(rng.IntN(3000)) * time.Microsecond)
				}
			}
		})
	}
	callers.Wait()
	if err := errors.Join(a.Close(t.Context()), b.Close(t.Context())); err != nil || len(a.lost)+len(b.lost) > 0 {
		t.Fatalf("closing: %v, with %d connections lost", err, len(a.lost)+len(b.lost))
	}
}

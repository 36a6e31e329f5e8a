package granarytest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

//go:generate go tool granarygen

//granary:grain
type Oven interface {
	Bake(ctx context.Context, who string) error
	//granary:readonly
	Look(ctx context.Context, who string) error
	//granary:interleave
	Ping(ctx context.Context, who string) error
}

type oven struct{ note func(who, what string) }

func (o oven) Bake(ctx context.Context, who string) error { return o.workThenWait(ctx, who, "Bake") }
func (o oven) Look(ctx context.Context, who string) error { return o.workThenWait(ctx, who, "Look") }

func (o oven) Ping(_ context.Context, who string) error {
	o.note(who, "Ping starts and ends")
	return nil
}

func (o oven) workThenWait(ctx context.Context, who, method string) error {
	o.note(who, method+" starts")
	time.Sleep(time.Second)
	o.note(who, method+" gives up the turn")
	defer o.note(who, method+" resumes and ends")
	return granary.Sleep(ctx, 2*time.Second)
}

// block returns the text of the fenced block that has the given label in a page
// of the docs.
func block(t *testing.T, page, label string) string {
	t.Helper()
	text, err := os.ReadFile("../docs/" + page)
	check(t, err)
	_, rest, found := strings.Cut(strings.ReplaceAll(string(text), "\r", ""), " "+label+"\n")
	if !found {
		t.Fatalf("%s has no block labelled %q", page, label)
	}
	body, _, _ := strings.Cut(rest, "```")
	return body
}

// The page gives both the calls to make and what must come of them.
func TestTraceInTheDocs(t *testing.T) {
	want := block(t, "scheduling.md", "oven-trace")
	var (
		mu    sync.Mutex
		got   strings.Builder
		began time.Time
	)
	note := func(who, what string) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintf(&got, "%4.1fs  %s  %s\n", time.Since(began).Seconds(), who, what)
	}
	host := HostOven(func(*granary.Grain, string) Oven { return oven{note} })
	granarytest.Run(t, granarytest.Config{Grains: []granary.GrainType{host}}, func(t *testing.T, c *granarytest.Cluster) {
		ref := GetOven(c.Silo(0), "oven")
		methods := map[string]func(context.Context, string) error{"Bake": ref.Bake, "Look": ref.Look, "Ping": ref.Ping}
		began = time.Now()
		var calls sync.WaitGroup
		for line := range strings.Lines(want) {
			fields := strings.Fields(line)
			if fields[2] != "calls" {
				continue
			}
			at, err := time.ParseDuration(fields[0])
			check(t, err)
			time.Sleep(time.Until(began.Add(at)))
			who, method := fields[1], fields[3]
			note(who, "calls "+method)
			calls.Go(func() {
				if err := methods[method](t.Context(), who); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
	})
	if got.String() != want {
		t.Errorf("the run gave\n%s\nbut the page says\n%s", got.String(), want)
	}
}

//granary:grain
type Friend interface {
	// Ask passes a question along a list of friends.
	Ask(ctx context.Context, others []string) error
}

type friend struct {
	grain *granary.Grain
	heard func(error)
}

func (f friend) Ask(ctx context.Context, others []string) error {
	if len(others) == 0 {
		return nil
	}
	if err := GetFriend(f.grain, others[0]).Ask(ctx, others[1:]); err != nil {
		f.heard(err)
	}
	return nil
}

func TestDeadlockMessageInTheDocs(t *testing.T) {
	want := strings.TrimSpace(block(t, "scheduling.md", "deadlock-message"))
	var err error
	host := HostFriend(func(g *granary.Grain, _ string) Friend { return friend{g, func(heard error) { err = heard }} })
	granarytest.Run(t, granarytest.Config{Grains: []granary.GrainType{host}}, func(t *testing.T, c *granarytest.Cluster) {
		check(t, GetFriend(c.Silo(0), "ada").Ask(t.Context(), []string{"bob", "ada"}))
		if !errors.Is(err, granary.ErrDeadlock) || !errors.Is(err, granary.ErrNotRun) || err.Error() != want {
			t.Errorf("got error\n%v\nbut the page says\n%s", err, want)
		}
	})
}

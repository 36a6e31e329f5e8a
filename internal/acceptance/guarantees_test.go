package acceptance

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
)

// In the page, a directory in backquotes and a colon start a list of its tests.
func TestGuaranteesNameTestsThatExist(t *testing.T) {
	const root = "../.."
	page, err := os.ReadFile(filepath.Join(root, "docs/guarantees.md"))
	check(t, err)
	var dir, source string
	named := 0
	for _, match := range regexp.MustCompile("`([a-z/]+)`:|\\b((?:Test|Fuzz)[A-Z]\\w*)").FindAllStringSubmatch(string(page), -1) {
		if name := match[2]; name != "" {
			if named++; !strings.Contains(source, "\nfunc "+name+"(") {
				t.Errorf("docs/guarantees.md names %s, which is not in %s", name, dir)
			}
			continue
		}
		dir, source = match[1], ""
		files, err := filepath.Glob(filepath.Join(root, dir, "*_test.go"))
		check(t, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			check(t, err)
			source += string(text)
		}
	}
	if named < 10 {
		t.Fatalf("the page names only %d tests", named)
	}
}

func TestDiscardedActivationUnwinds(t *testing.T) {
	everyWay(t, setUp{puppets: []granary.HostOption{granary.Reentrant()}}, func(t *testing.T, w *world) {
		host := w.hostOf(t, "p")
		var unwinding atomic.Int32
		var replies []<-chan error
		for range 3 {
			replies = append(replies, start(func() error {
				return w.puppet("p").Do(t.Context(), w.s(func(ctx context.Context, p *puppet) error {
					waited := granary.Sleep(ctx, 10*time.Second)
					alone := unwinding.Add(1) == 1
					time.Sleep(time.Millisecond)
					unwinding.Add(-1)
					fresh := context.WithoutCancel(ctx)
					_ = granary.Await(fresh, func(context.Context) error { return w.note("outside work began") })
					called, told := p.other("q").Do(fresh, w.s(increment)), p.other("q").Tell(fresh, w.s(increment))
					return w.note(fmt.Sprint(waited != nil, alone, called != nil, told != nil, increment(fresh, p) != nil))
				}))
			}))
		}
		time.Sleep(time.Second)
		wantEqual(t, "discarded", host.Discard(w.puppet("p").ID()), true)
		for _, reply := range replies {
			wantError(t, <-reply, granary.ErrUnknownOutcome)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		const all = "true true true true true"
		w.wantEvents(t, all, all, all)
		wantEqual(t, "calls that got out", w.inspect(t, "q").n, 0)
		wantEqual(t, "writes that landed", w.inspect(t, "p").n, 0)
	})
}

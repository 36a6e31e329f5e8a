package admin_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/granary/granary/internal/testserver"
)

// chromium starts one browser for all the tests.
var chromium = sync.OnceValues(func() (context.Context, error) {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // as root it starts no other way
		ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, _ = chromedp.NewContext(ctx)
		stopChromium = func() {
			_ = chromedp.Cancel(ctx) // cancel kills it if this fails
			cancel()
		}
		return ctx, chromedp.Do(ctx)
	}
	return nil, fmt.Errorf(`%w: chromium is not on the PATH; install it with "apt-get install chromium"`, testserver.ErrMissing)
})

var stopChromium = func() {}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5") // the tests mostly wait for a page's next poll
	m.Run()
	stopChromium()
}

// A tab is a page in a window of its own. Anything in its console fails the test,
// except failed requests where the test expects them.
type tab struct {
	t   *testing.T
	ctx context.Context
}

type requests bool

const allSucceed, someFail requests = false, true

func open(t *testing.T, url string, expect requests) *tab {
	t.Helper()
	browser, err := chromium()
	testserver.Need(t, err)
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewWindow(true))
	p := &tab{t, ctx}
	p.do(chromedp.EmulateViewport(1280, 800))

	listening, stop := context.WithCancel(ctx)
	console := chromedp.Console(listening)
	var reader sync.WaitGroup
	reader.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			if message.Source != "network" || expect == allSucceed {
				t.Errorf("the console shows: %v (%s:%d)", message, message.URL, message.Line+1)
			}
		}
	})
	t.Cleanup(func() {
		stop()
		reader.Wait()
		closeTab()
	})
	p.do(chromedp.Navigate(url))
	return p
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	check(p.t, chromedp.Do(p.ctx, steps...))
}

// eval runs JavaScript, with each %s replaced by an argument as a string literal.
func eval[T any](p *tab, script string, args ...string) T {
	p.t.Helper()
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i] = must(json.Marshal(arg))(p.t)
	}
	return must(chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, literals...))))(p.t)
}

// await returns once a JavaScript condition holds.
func (p *tab) await(condition string, args ...string) {
	p.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !eval[bool](p, "!!("+condition+")", args...); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s %q\nThe page shows:\n%s", condition, args, eval[string](p, "document.body.innerText"))
		}
	}
}

const withText = "[...document.querySelectorAll(%s)].find(e => e.textContent.includes(%s))"

// see waits for each text to be in an element that the selector matches.
func (p *tab) see(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await(withText, selector, text)
	}
}

func (p *tab) click(selector, text string) {
	p.t.Helper()
	p.await("(e => e && (e.click(), true))("+withText+")", selector, text)
}

// fill types into a field, in place of what it holds.
func (p *tab) fill(name, text string) {
	p.t.Helper()
	p.await("(e => e && (e.focus(), e.value = '', true))(document.querySelector(%s))", "input[name="+name+"]")
	p.do(chromedp.KeyEvent(text))
}

func (p *tab) visit(view string) {
	p.t.Helper()
	eval[string](p, "location.hash = %s", "#/"+view)
}

func card(title string) string { return fmt.Sprintf("section[aria-label=%q]", title) }

// look checks that the page fits a narrow window. If GRANARY_SCREENSHOTS names a
// folder, it also saves pictures there: narrow, light and dark.
func (p *tab) look(name string) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(380, 700))
	if eval[bool](p, "document.documentElement.scrollWidth > innerWidth") {
		p.t.Errorf("%s is wider than a narrow window", name)
	}
	p.photograph(name+"-narrow", "light")
	p.do(chromedp.EmulateViewport(1280, 800))
	p.photograph(name+"-dark", "dark")
	p.photograph(name+"-light", "light")
}

func (p *tab) photograph(name, scheme string) {
	p.t.Helper()
	folder := strings.TrimSpace(os.Getenv("GRANARY_SCREENSHOTS"))
	if folder == "" {
		return
	}
	must(chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))(p.t)
	picture := must(chromedp.Run(p.ctx, chromedp.FullScreenshot(100)))(p.t)
	check(p.t, os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o600))
}

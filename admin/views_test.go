package admin_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/granary/granary"
	"github.com/granary/granary/admin"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/store/memory"
)

// background runs fn until it returns, which it must once the test has ended.
func background(t *testing.T, fn func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { fn(t.Context()) })
	t.Cleanup(running.Wait)
}

func linkTo(silo *granary.Silo) string { return fmt.Sprintf("a[title=%q]", silo.ID().String()) }

func TestFindAStuckGrainAndAHotGrain(t *testing.T) {
	t.Parallel()
	db := memory.New()
	first, second := startSilo(t, db), startSilo(t, db)
	must(GetCrate(first, "hot").Where(granary.PlaceOn(t.Context(), first.ID())))(t)
	background(t, func(ctx context.Context) { _ = GetCrate(first, "jammed").Jam(granary.PlaceOn(ctx, second.ID())) })
	background(t, func(ctx context.Context) {
		for i := 0; ctx.Err() == nil; i++ {
			for range 20 {
				_, _ = GetCrate(first, "hot").Where(ctx)
			}
			_ = GetCrate(first, strconv.Itoa(i%70)).Fail(ctx)
			time.Sleep(5 * time.Millisecond)
		}
	})
	if err := GetCrate(first, "hen").Ask(t.Context(), []string{"egg", "hen"}); !errors.Is(err, granary.ErrDeadlock) {
		t.Fatalf("got %v, want a deadlock", err)
	}

	p := open(t, serve(t, connect(t, db), admin.Config{}).URL(), allSucceed)
	p.see(card("Slow grains")+" tr:has("+linkTo(second)+")", "Crate/jammed", "Jam")
	p.see(card("Hottest grains")+" tbody tr:first-child:has("+linkTo(first)+")", "Crate/hot")
	p.see(card("Recent deadlocks"), "hen", "egg")
	p.see("header", "2 of 2 silos ready")
	p.await("document.querySelector(%s)?.getAttribute('d')", card("Calls")+" path.line")
	p.look("overview")

	p.click("nav a", "Calls")
	p.see(card("Methods")+" tr:has(.bad)", "Crate.Fail", "100%")
	p.click(card("Methods")+" a", "Fail")
	p.see(card("Errors")+" .legend", "Fail")
	p.visit("calls?type=Crate")
	p.see(card("Calls")+" .legend", "Where", "Fail")
	p.look("calls")

	p.click("nav a", "Grains")
	p.see(card("Active grains"), "Crate/0")
	p.look("grains")
	p.click("a", "Next page")
	p.see(card("Active grains"), "Crate/jammed")

	p.click("nav a", "Slow")
	p.see("pre", "(*crate).Jam")
	p.look("slow")
	p.click(card("Open requests")+" a", "jammed")
	p.see(card("Activation")+":has("+linkTo(second)+") pre", "(*crate).Jam")
	p.look("grain-stuck")

	p.click("button", "Deactivate…")
	p.await("document.querySelector('dialog select').value = 'true'")
	p.click("dialog button", "Deactivate")
	p.see("dialog", "The activation has ended")
	must(GetCrate(first, "jammed").Where(t.Context()))(t)
}

func TestFindAGrainWhoseCallersWait(t *testing.T) {
	t.Parallel()
	silo := startSilo(t, memory.New())
	for range 10 {
		background(t, func(ctx context.Context) {
			for ctx.Err() == nil {
				_ = GetCrate(silo, "busy").Nap(ctx, 50*time.Millisecond)
			}
		})
	}
	p := open(t, serve(t, silo, admin.Config{}).URL(), allSucceed)
	p.see(card("Slow grains")+" tr:has("+linkTo(silo)+")", "Crate/busy")
}

func TestMigrateAndDrain(t *testing.T) {
	t.Parallel()
	db := memory.New()
	first, second := startSilo(t, db), startSilo(t, db)
	const key = "a\x00\xff"
	livesOn := func(want *granary.Silo) {
		t.Helper()
		if got := must(GetCrate(first, key).Where(granary.PlaceOn(t.Context(), first.ID())))(t); got != want.ID() {
			t.Fatalf("the grain lives on %v, want %v", got, want.ID())
		}
	}
	livesOn(first)

	p := open(t, serve(t, first, admin.Config{}).URL(), allSucceed)
	p.click("nav a", "Grains")
	p.fill("type", " crate")
	p.fill("key", `"a\x00\xff"`+kb.Enter)
	p.click("button", "Migrate…")
	p.click("dialog button", "Migrate")
	p.see("dialog", "It now lives on")
	p.click("dialog button", "Close")
	livesOn(second)

	p.click("nav a", "Silos")
	p.see(".ring", "2silos")
	p.look("silos")
	p.click(card("Members")+" "+linkTo(second), "")
	p.see(card("Health checks"), "lease")
	p.look("silo")
	p.click("button", "Drain…")
	p.look("drain")
	p.do(chromedp.KeyEvent(kb.Enter)) // the focus starts on Cancel
	p.await("!document.querySelector('dialog')")
	livesOn(second)

	p.click("button", "Drain…")
	p.click("dialog button", "Drain")
	p.see("dialog", "is drained")
	p.do(chromedp.KeyEvent(kb.Escape))
	livesOn(first)
	p.click("nav a", "Silos")
	p.see(card("Members")+" tr:has("+linkTo(second)+")", "Draining")
	p.click("button", "Drain…")
	p.see("dialog", "No other silo hosts Crate")
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="console.error('ran')"><b>bold</b>`
	keys := []string{markup, "", " ", "a\x00b", "\xff\xfe", "\x1b[31mred", "a+b c/%2F#?&=", "..", `"quoted"`, "\u202eexe.txt", "__proto__", strings.Repeat("\xff", 1024)}
	silo := startSilo(t, memory.New())
	for i, key := range keys {
		check(t, GetCrate(silo, key).Pack(t.Context(), Contents{markup + "\x1b[0m\u202e", math.MaxInt64 - int64(i)}))
	}
	check(t, GetCrate(silo, markup).Remind(t.Context(), markup))
	check(t, GetCrate(silo, "plain").Pack(t.Context(), Contents{"pears", 1}))

	p := open(t, serve(t, silo, admin.Config{}).URL(), allSucceed)
	isText := func(name string) {
		t.Helper()
		if eval[bool](p, `!!document.querySelector('main img, main b') || /[\0\x1b\u202e]/.test(document.body.textContent)`) {
			t.Errorf("%s shows markup or control characters as they are", name)
		}
		p.look(name)
	}
	p.click("nav a", "Stored")
	p.see(card("Types"), "contents", "label")
	p.look("stored")
	p.click(card("Types")+" a", "Crate")
	p.see(card("States"), markup)
	isText("states")
	for i, key := range keys {
		p.await("(e => e && (e.click(), true))([...document.querySelectorAll('td a')].find(e => e.textContent === %s))", "Crate/"+ops.Key(key).String())
		p.see(card("Stored state"), `"Serial": `+strconv.FormatInt(math.MaxInt64-int64(i), 10))
		p.see(card("Activation"), "Lives on")
		eval[bool](p, "history.back(), true")
	}

	p.see(card("States"), markup)
	p.visit("grain?" + url.Values{"type": {"Crate"}, "key": {markup}}.Encode())
	p.do(chromedp.Reload())
	p.see("h1", markup)
	p.see(card("Stored state"), "<b>bold</b>", `\u001b[0m\u202e`)
	p.see(card("Reminders"), markup)
	isText("grain")

	p.click("nav a", "Reminders")
	p.see(card("Set"), markup)
	isText("reminders")

	p.click("nav a", "Indexes")
	p.see(card("Choose an index"), "Complete")
	p.look("indexes")
	p.click("td a", "label")
	p.see(card("Matches"), markup)
	isText("query")
	p.fill("equal", "pears"+kb.Enter)
	p.await("document.querySelector('tbody')?.textContent === 'Crate/plainpears'")
}

package admin_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/granary/granary"
	"github.com/granary/granary/admin"
	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

func TestTokenInTheBrowser(t *testing.T) {
	t.Parallel()
	server := serve(t, connect(t, memory.New()), admin.Config{Token: "a+token&with=signs#%"})
	p := open(t, server.String()+"#/silos", someFail)
	p.see("h2", "needs its token")
	p.fill("token", "not the tökén"+kb.Enter)
	p.see("[role=alert]", "That token is wrong")
	p.look("wrong-token")
	p.fill("token", " "+server.URL()+kb.Enter)
	p.see("h1", "Silos")

	p = open(t, server.URL(), someFail) // it outlives the server
	p.see("main", "No silo is running")
	p.look("no-silos")
	for _, entry := range must(chromedp.Run(p.ctx, chromedp.NavigationEntries()))(t).Entries {
		if strings.Contains(entry.URL, "token") {
			t.Errorf("the tab's history holds %s", entry.URL)
		}
	}

	p = open(t, server.String()+"#/stored", someFail) // a link in a new tab
	p.see("main", "Nothing is stored")
	p.visit("grain?type=Nonesuch&key=1")
	p.see("main", "there is no grain type")

	check(t, server.Close())
	p.see("[role=alert]", "server does not answer")
	p.look("server-gone")
}

// polls counts the page's requests for the status.
const polls = "performance.getEntriesByType('resource').filter(r => r.name.endsWith('api/status')).length"

func TestPollingLeavesTheReaderAlone(t *testing.T) {
	t.Parallel()
	db := memory.New()
	silo := startSilo(t, db)
	p := open(t, serve(t, silo, admin.Config{}).URL(), allSucceed)
	p.click("nav a", "Grains")
	p.see("header", "1 of 1")
	p.do(chromedp.EmulateViewport(800, 200))
	p.fill("key", "half typed")
	p.await("scrollTo(0, 90), scrollY === 90")
	startSilo(t, db)
	p.see("header", "2 of 2")
	if !eval[bool](p, "document.activeElement.value === 'half typed' && scrollY === 90") {
		t.Error("a refresh lost the focus, the text or the scroll position")
	}

	p.do(chromedp.Focus("select"), chromedp.KeyEvent(kb.ArrowDown))
	p.await("document.querySelector('input[name=type]').value === 'Crate'")
	if !eval[bool](p, "document.activeElement.matches('select')") {
		t.Error("choosing a type by keyboard lost the focus")
	}
	p.await("history.back(), true")
	p.await("document.querySelector('select').value === ''")

	p.await("document.activeElement.blur(), getSelection().selectAllChildren(document.querySelector('a.badge')), true")
	startSilo(t, db)
	p.await("(window.before ??= " + polls + ") + 1 < " + polls)
	if got := eval[string](p, "getSelection().toString()"); got != "2 of 2 silos ready" {
		t.Errorf("after a refresh the selection is %q", got)
	}
	p.see("#held", "while text is selected")
	p.await("getSelection().removeAllRanges(), true")
	p.see("header", "3 of 3")
}

func TestReorderedRowsKeepTheFocus(t *testing.T) {
	t.Parallel()
	p := open(t, serve(t, connect(t, memory.New()), admin.Config{}).URL(), allSucceed)
	p.await(`import('./dom.js').then(({ h, patch }) => {
		const list = document.body.appendChild(document.createElement('div'));
		const show = keys => (patch(list, [...keys].map(key => h('button', { key }, key))), list.textContent + ':' + document.activeElement.textContent);
		show('abcd');
		list.children[2].focus();
		window.shown = ['cabd', 'dbac', 'xcya', 'aycx', 'c'].map(show).join(' ');
	})`)
	p.await("window.shown")
	if got, want := eval[string](p, "shown"), "cabd:c dbac:c xcya:c aycx:c c:c"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPollingRestsWhileHidden(t *testing.T) {
	t.Parallel()
	p := open(t, serve(t, startSilo(t, memory.New()), admin.Config{}).URL(), allSucceed)
	p.see("header", "1 of 1")
	// Each look at document.hidden is a round of polling, and twelve outlast its period.
	p.await(`window.looks = 0, window.asked = 0, window.isHidden = true, window.realFetch = fetch,
		window.fetch = (...args) => (asked++, realFetch(...args)),
		Object.defineProperty(document, 'hidden', { get: () => (looks++, isHidden) })`)
	p.await("looks > 12 || asked")
	if n := eval[int](p, "asked"); n > 0 {
		t.Errorf("a hidden tab made %d requests", n)
	}
	p.await("isHidden = false, asked")
}

func TestMountedUnderAPrefix(t *testing.T) {
	t.Parallel()
	var signedOut atomic.Bool
	handler := must(admin.Handler(startSilo(t, memory.New()), admin.Mount{ReadOnly: true, Authorize: func(*http.Request) error {
		if signedOut.Load() {
			return errors.New("sign in first")
		}
		return nil
	}}))(t)
	mux := http.NewServeMux()
	mux.Handle("/ops/granary/", http.StripPrefix("/ops/granary", handler))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	p := open(t, server.URL+"/ops/granary#/silos", someFail)
	p.see(card("Members"), "Ready")
	if eval[bool](p, "!!document.querySelector('main button')") {
		t.Error("a read-only dashboard offers an action")
	}
	signedOut.Store(true)
	p.see("[role=alert]", "sign in first")
}

// A flakyStore fails every operation while it is away.
type flakyStore struct {
	store.Store
	away atomic.Bool
}

func (s *flakyStore) Data() store.Table    { return flakyTable{s.Store.Data(), &s.away} }
func (s *flakyStore) Control() store.Table { return flakyTable{s.Store.Control(), &s.away} }

type flakyTable struct {
	store.Table
	away *atomic.Bool
}

var errAway = errors.New("connection refused")

func (t flakyTable) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if t.away.Load() {
		return nil, errAway
	}
	return t.Table.Get(ctx, keys...)
}

func (t flakyTable) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if t.away.Load() {
		return nil, errAway
	}
	return t.Table.Scan(ctx, r)
}

func (t flakyTable) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if t.away.Load() {
		return nil, errAway
	}
	return t.Table.Commit(ctx, g)
}

func TestStoreAway(t *testing.T) {
	t.Parallel()
	db := &flakyStore{Store: memory.New()}
	silo := startSilo(t, db)
	check(t, GetCrate(silo, "kept").Pack(t.Context(), Contents{Label: "pears"}))
	p := open(t, serve(t, connect(t, db), admin.Config{}).URL(), someFail)
	p.see("header", "1 of 1")

	db.away.Store(true)
	p.visit("stored?type=Crate")
	p.see("main > [role=alert]", "store")
	p.see(card("States"), "did not answer")
	p.look("store-away")
	db.away.Store(false)
	p.see(card("States"), "pears")
}

func TestSilentSilo(t *testing.T) {
	t.Parallel()
	db := memory.New()
	// The silo is reached through a proxy, which then stops passing anything on.
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	check(t, listener.Close())
	proxy := testserver.NewProxy(t, "tcp://"+listener.Addr().String())
	silo := startSiloAt(t, granary.Config{Store: db, Listen: listener.Addr().String(), Advertise: strings.TrimPrefix(proxy.URL(), "tcp://")})
	p := open(t, serve(t, connect(t, db), admin.Config{}).URL(), allSucceed)
	p.see("header", "1 of 1")

	proxy.Silence()
	p.see(card("Members")+" tr:has("+linkTo(silo)+")", "No answer")
	p.see("main > .notice", "No answer from")
	p.see(card("Slow grains"), "on the silos that answer")
	p.look("silent-silo")
}

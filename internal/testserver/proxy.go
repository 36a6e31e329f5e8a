package testserver

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// A Proxy passes TCP connections on to a server, and breaks them on demand. It
// is safe for concurrent use.
type Proxy struct {
	url      url.URL
	target   string
	listener net.Listener
	closing  context.Context
	close    context.CancelFunc
	running  sync.WaitGroup
	trips    atomic.Int64

	mu    sync.Mutex
	links map[*link]struct{}
	traps []*trap
}

// A link is one connection from a client, and its continuation to the server.
type link struct {
	client, server net.Conn
	asked          atomic.Bool          // the client has sent since the last reply
	silent         atomic.Bool          // whatever is sent is lost
	doomed         atomic.Pointer[trap] // the next reply cuts the link
}

// A trap waits for a request that contains its marker.
type trap struct {
	marker []byte
	stall  bool
	sprung chan struct{}
}

// NewProxy is [StartProxy] for the length of a test.
func NewProxy(tb testing.TB, serverURL string) *Proxy {
	tb.Helper()
	p, err := StartProxy(serverURL)
	return forTest(tb, p, err)
}

// StartProxy starts a proxy on a free loopback port, before the server at a URL.
func StartProxy(serverURL string) (*Proxy, error) {
	u, err := url.Parse(serverURL)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{url: *u, target: u.Host, listener: listener, links: map[*link]struct{}{}}
	p.url.Host = listener.Addr().String()
	p.closing, p.close = context.WithCancel(context.Background())
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// URL returns the server's URL, with the proxy's address in it.
func (p *Proxy) URL() string { return p.url.String() }

// RoundTrips counts the times that a reply has followed a request.
func (p *Proxy) RoundTrips() int { return int(p.trips.Load()) }

// Cut closes every open connection. New ones are served.
func (p *Proxy) Cut() { p.each((*link).cut) }

// Silence makes every open connection lose all that is sent, and hides either
// end's closing from the other, as a broken network does. New ones are served.
func (p *Proxy) Silence() { p.each(func(l *link) { l.silent.Store(true) }) }

// CutReply lets the next request that contains marker reach the server, and
// closes its connection in place of the reply. The empty marker matches any
// request. The channel is closed once that has happened.
func (p *Proxy) CutReply(marker string) <-chan struct{} { return p.set(marker, false) }

// StallRequest passes on the next request that contains marker up to the end of
// the marker, and then silences its connection, as if the client had frozen in
// mid-send. The channel is closed once that has happened.
func (p *Proxy) StallRequest(marker string) <-chan struct{} { return p.set(marker, true) }

// Close ends the proxy and its connections. Closing again does nothing.
func (p *Proxy) Close() error {
	p.close()
	p.listener.Close()
	p.running.Wait()
	return nil
}

func (p *Proxy) each(fn func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		fn(l)
	}
}

func (p *Proxy) set(marker string, stall bool) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &trap{[]byte(marker), stall, make(chan struct{})}
	p.traps = append(p.traps, t)
	return t.sprung
}

// spring takes the oldest trap if sent has its marker, and says where that ends.
func (p *Proxy) spring(sent []byte) (t *trap, end int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.traps) == 0 {
		return nil, 0
	}
	t = p.traps[0]
	at := bytes.Index(sent, t.marker)
	if at < 0 {
		return nil, 0
	}
	p.traps = p.traps[1:]
	return t, at + len(t.marker)
}

func (p *Proxy) serve(client net.Conn) {
	server, err := new(net.Dialer).DialContext(p.closing, "tcp", p.target)
	if err != nil {
		client.Close()
		return
	}
	l := &link{client: client, server: server}
	defer context.AfterFunc(p.closing, l.cut)()
	p.mu.Lock()
	p.links[l] = struct{}{}
	p.mu.Unlock()

	var both sync.WaitGroup
	both.Go(func() { l.pump(client, server, p.request) })
	both.Go(func() { l.pump(server, client, p.reply) })
	both.Wait()
	l.cut()
	if t := l.doomed.Swap(nil); t != nil { // the link broke before any reply
		close(t.sprung)
	}

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

// request returns what to pass on of the bytes that a client sent.
func (p *Proxy) request(l *link, sent []byte) []byte {
	l.asked.Store(true)
	if l.doomed.Load() != nil {
		return sent
	}
	switch t, end := p.spring(sent); {
	case t == nil:
	case t.stall:
		l.silent.Store(true)
		close(t.sprung)
		return sent[:end]
	default:
		l.doomed.Store(t)
	}
	return sent
}

// reply returns what to pass on of the bytes that the server sent.
func (p *Proxy) reply(l *link, sent []byte) []byte {
	if t := l.doomed.Swap(nil); t != nil {
		l.cut()
		close(t.sprung)
		return nil
	}
	if l.asked.Swap(false) {
		p.trips.Add(1)
	}
	return sent
}

func (l *link) pump(from, to net.Conn, filter func(*link, []byte) []byte) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 && !l.silent.Load() {
			_, err = to.Write(filter(l, buffer[:n]))
		}
		if err != nil {
			if !l.silent.Load() {
				l.cut()
			}
			return
		}
	}
}

func (l *link) cut() {
	l.client.Close()
	l.server.Close()
}

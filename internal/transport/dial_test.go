package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/authority"
	"github.com/granary/granary/internal/ident"
)

type countingNetwork struct {
	Network
	dials atomic.Int64
}

func (n *countingNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	n.dials.Add(1)
	return n.Network.Dial(ctx, addr)
}

func TestDialsAreSharedAndFailuresRemembered(t *testing.T) {
	inBubble(t, func(w *world) {
		w.sim.SetDelay(time.Millisecond)
		var network countingNetwork
		a := w.start("a", func(cfg *Config) { network.Network, cfg.Network = cfg.Network, &network })
		b := w.start("b")
		wantDials := func(want int64) {
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() { _, _ = a.Conn(w.Context(), b.id) })
			}
			wg.Wait()
			if got := network.dials.Load(); got != want {
				w.Fatalf("%d dials, want %d", got, want)
			}
		}
		wantDials(1)
		wantDials(1)
		w.ok(b.Close(w.Context()))
		wantDials(2)
		wantDials(2)
		time.Sleep(2 * redialDelay)
		wantDials(3)
	})
}

func TestAnotherLifeIsGone(t *testing.T) {
	inBoth(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		_, err := a.Conn(w.Context(), ident.NewSiloID(b.id.Addr(), 2))
		w.fails(err, ErrNotSent, ErrGone, b.id.String())
	})
}

func TestSilenceIsNotGone(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		w.sim.Block(b.host, a.host)
		mute := must(w.sim.Host("mute").Listen(":0"))
		for _, to := range []ident.SiloID{b.id, ident.NewSiloID(mute.Addr().String(), 1)} {
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			_, err := a.Conn(ctx, to)
			cancel()
			w.fails(err, ErrNotSent, context.DeadlineExceeded)

			_, err = a.Conn(w.Context(), to)
			w.fails(err, ErrNotSent, ErrUnreachable)
			if errors.Is(err, ErrGone) || errors.Is(err, context.DeadlineExceeded) {
				w.Fatalf("misleading cause in %v", err)
			}
		}
	})
}

func TestStrangersAreRefused(t *testing.T) {
	for name, test := range map[string]struct {
		edit        func(*world, *Config)
		told, cause string
	}{
		"another cluster's name": {func(_ *world, cfg *Config) { cfg.Cluster = "other" }, "cluster test", "cluster other"},
		"no identity":            {func(_ *world, cfg *Config) { cfg.Self = ident.SiloID{} }, "", "no identity"},
		"plain text":             {func(_ *world, cfg *Config) { cfg.TLS = nil }, "handshake", "not look like a TLS handshake"},
		"no certificate": {
			func(_ *world, cfg *Config) { cfg.TLS = &tls.Config{InsecureSkipVerify: true} },
			"handshake", "didn't provide a certificate",
		},
		"another cluster's certificate": {func(w *world, cfg *Config) {
			cfg.TLS = must(authority.Open(w.Context(), w.control, "other", nil)).TLS()
			cfg.TLS.VerifyConnection = nil
		}, "handshake", "not valid in this cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				_, b, c := w.pair()
				stranger := w.start("stranger", func(cfg *Config) { test.edit(w, cfg) })
				_, err := stranger.Ask(w.Context(), b.id, hold, nil)
				if err == nil || !strings.Contains(err.Error(), test.told) || len(b.held) > 0 {
					w.Fatalf("the stranger got %v", err)
				}
				w.logged(b, test.cause)
				w.echoes(c)
			})
		})
	}
}

// rawSession is a member's connection to s, on which the test writes the bytes.
func (w *world) rawSession(from, to *silo) *session {
	return from.newSession(must(from.cfg.Network.Dial(w.Context(), to.id.Addr())), tls.Client)
}

func TestWireVersionMustOverlap(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		s, h := w.rawSession(a, b), a.hello(b.id)
		h.Body = []byte(`{"oldest":7,"newest":9,"added":true}`)
		w.ok(s.writeHello(h))
		if answer := must(s.readHello()); answer.Newest != newestVersion {
			w.Fatalf("answer = %+v", answer)
		}
		w.logged(b, "wire versions 7 to 9")
	})
}

func TestBadFramesCloseOnlyTheirConnection(t *testing.T) {
	encode := func(k kind, body []byte) []byte { return (&frame{kind: k, Message: Message{Body: body}}).appendTo(nil) }
	claim := []byte{0xff, 0xff, 0xff, 0xff, 0, 0, byte(kindRequest), 0, 0, 0, 0, 0, 0, 0, 0, 0}
	for cause, input := range map[string][]byte{
		"unknown kind 200":         encode(200, nil),
		"the limit is 65536":       claim,
		"the limit is 17891327":    encode(kindPiece, claim),
		"truncated after 20 bytes": encode(kindRequest, noise(100))[:20],
		"kind 1 is out of place":   encode(kindHello, nil),
		"kind 8 is out of place":   encode(kindPiece, encode(kindPiece, nil)),
		"kind 11 is out of order":  encode(kindEnd, nil),
		"metadata ends":            {0, 0, 0, 0, 1, 0, byte(kindRequest), 0, 0, 0, 0, 0, 0, 0, 0, 0, 9},
	} {
		t.Run(cause, func(t *testing.T) {
			inBubble(t, func(w *world) {
				a, b, c := w.pair()
				s := w.rawSession(a, b)
				w.ok(a.greet(s, b.id))
				must(s.stream.Write(input))
				s.link.Close()
				w.logged(b, cause)
				w.echoes(c)
			})
		})
	}
}

func TestHandshakesAreBoundedAndLoggedSparingly(t *testing.T) {
	inBubble(t, func(w *world) {
		a, b := w.start("a"), w.start("b")
		var last net.Conn
		for range maxHandshakes + 1 {
			last = must(a.host.Dial(w.Context(), b.id.Addr()))
		}
		start := time.Now()
		must(io.ReadAll(last))
		if took := time.Since(start); took != 2*handshakeTimeout {
			w.Fatalf("the connection past the limit ended after %v", took)
		}
		synctest.Wait()
		if lines := strings.Count(b.logs.String(), "\n"); lines != logsPerWindow+1 {
			w.Fatalf("%d lines logged", lines)
		}
		w.logged(b, "suppressed=502")
		w.echoes(a.dial(b))
	})
}

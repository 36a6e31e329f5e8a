package transport

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/granary/granary/internal/authority"
	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The services of every test silo.
const (
	echo Service = iota
	hold         // passes the request to silo.held
	custom
)

var never time.Time

// A world is a cluster on loopback TCP or, if sim is set, in virtual time.
type world struct {
	testing.TB
	sim     *sim.Network
	control store.Table
}

func onTCP(t testing.TB) *world { return &world{TB: t, control: memory.New().Control()} }

func inBubble(t *testing.T, test func(*world)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		w := onTCP(t)
		w.sim = sim.NewNetwork(1)
		test(w)
	})
}

func inBoth(t *testing.T, test func(*world)) {
	t.Run("tcp", func(t *testing.T) { test(onTCP(t)) })
	t.Run("sim", func(t *testing.T) { inBubble(t, test) })
}

type silo struct {
	*Node
	id   ident.SiloID
	host *sim.Host
	held chan *heldRequest
	lost chan ident.SiloID
	logs logBuffer
}

type heldRequest struct {
	Request
	cancelled chan struct{}
}

func (h *heldRequest) Cancel() { close(h.cancelled) }

func (w *world) start(name string, edits ...func(*Config)) *silo {
	w.Helper()
	s := &silo{held: make(chan *heldRequest, 1000), lost: make(chan ident.SiloID, 1000)}
	network := TCP
	if w.sim != nil {
		s.host = w.sim.Host(name)
		network = s.host
	}
	listener := must(network.Listen("127.0.0.1:0"))
	s.id = ident.NewSiloID(listener.Addr().String(), 1)
	cfg := Config{
		Self: s.id, Cluster: "test", Listener: listener, Network: network,
		TLS:    must(authority.Open(w.Context(), w.control, "test", nil)).TLS(),
		Lost:   func(id ident.SiloID) { s.lost <- id },
		Logger: slog.New(slog.NewTextHandler(&s.logs, nil)),
		Handlers: map[Service]Handler{
			echo: func(r Request) { r.Conn.Reply(r.ID, r.Message) },
			hold: func(r Request) {
				r.Body = bytes.Clone(r.Body)
				h := &heldRequest{r, make(chan struct{})}
				r.Conn.Track(r.ID, h)
				s.held <- h
			},
		},
	}
	for _, edit := range edits {
		edit(&cfg)
	}
	s.Node = Start(cfg)
	w.Cleanup(s.kill)
	return s
}

func serving(h Handler) func(*Config) { return func(cfg *Config) { cfg.Handlers[custom] = h } }

func (s *silo) kill() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.Close(ctx)
}

func (s *silo) dial(to *silo) *Conn { return must(s.Conn(context.Background(), to.id)) }

// pair returns two silos, and the connection from the first to the second.
func (w *world) pair(edits ...func(*Config)) (a, b *silo, c *Conn) {
	a, b = w.start("a", edits...), w.start("b", edits...)
	return a, b, a.dial(b)
}

// async runs f on a goroutine of its own.
func async(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func goCall(ctx context.Context, c *Conn, s Service, body []byte, deadline time.Time) <-chan error {
	return async(func() error {
		_, err := c.Call(ctx, s, Message{Body: body}, deadline, nil)
		return err
	})
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// fails checks that err has just that outcome, and each cause: an error or a text.
func (w *world) fails(err, outcome error, causes ...any) {
	w.Helper()
	if !errors.Is(err, outcome) || errors.Is(err, ErrLost) == errors.Is(err, ErrNotSent) {
		w.Fatalf("error = %v, want the outcome %q", err, outcome)
	}
	for _, cause := range causes {
		target, _ := cause.(error)
		if text, isText := cause.(string); isText && !strings.Contains(err.Error(), text) || !isText && !errors.Is(err, target) {
			w.Fatalf("error = %v, want the cause %q", err, cause)
		}
	}
}

func (w *world) echoes(c *Conn) {
	w.Helper()
	w.ok(<-goCall(w.Context(), c, echo, nil, never))
}

// logged needs a bubble.
func (w *world) logged(s *silo, text string) {
	w.Helper()
	synctest.Wait()
	if !strings.Contains(s.logs.String(), text) {
		w.Fatalf("the log lacks %q:\n%s", text, &s.logs)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

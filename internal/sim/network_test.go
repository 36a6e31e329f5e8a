package sim_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/sim"
)

// A twoHosts has a connection from a to b.
type twoHosts struct {
	*sim.Network
	a, b     *sim.Host
	addr     string // where b listens
	atA, atB net.Conn
}

func connectHosts(t *testing.T, seed uint64) twoHosts {
	t.Helper()
	n := sim.NewNetwork(seed)
	p := twoHosts{Network: n, a: n.Host("a"), b: n.Host("b")}
	l, err := p.b.Listen("127.0.0.1:0")
	wantNetError(t, err, nil)
	p.addr = l.Addr().String()
	p.atA, err = p.a.Dial(t.Context(), p.addr)
	wantNetError(t, err, nil)
	p.atB, err = l.Accept()
	wantNetError(t, err, nil)
	return p
}

func wantNetError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("error = %v, want %v", got, want)
	}
}

func writeText(t *testing.T, c net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(c, text)
	wantNetError(t, err, nil)
}

// wantRead reads for a minute, or until the connection ends.
func wantRead(t *testing.T, c net.Conn, text string, end error) {
	t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	got, err := io.ReadAll(c)
	if string(got) != text || !errors.Is(err, end) {
		t.Fatalf("read %q, %v; want %q, %v", got, err, text, end)
	}
}

func TestNetworkPorts(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := connectHosts(t, 1)
		_, err := p.b.Listen(p.addr)
		wantNetError(t, err, syscall.EADDRINUSE)
		_, err = p.a.Dial(t.Context(), "b:1")
		wantNetError(t, err, syscall.ECONNREFUSED)

		l, err := p.b.Listen(":1")
		wantNetError(t, err, nil)
		unaccepted, err := p.a.Dial(t.Context(), "b:1")
		wantNetError(t, err, nil)
		l.Close()
		wantRead(t, unaccepted, "", syscall.ECONNRESET)
		_, err = l.Accept()
		wantNetError(t, err, net.ErrClosed)
	})
}

func TestNetworkBlockHoldsOneDirection(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := connectHosts(t, 1)
		writeText(t, p.atA, "before")
		p.Block(p.a, p.b)
		writeText(t, p.atA, "held")
		writeText(t, p.atB, "back")
		wantRead(t, p.atA, "back", os.ErrDeadlineExceeded)
		p.atA.Close()
		wantRead(t, p.atB, "before", os.ErrDeadlineExceeded)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := p.b.Dial(ctx, "a:1")
		wantNetError(t, err, context.DeadlineExceeded)

		time.AfterFunc(time.Second, p.Heal)
		_, err = p.a.Dial(t.Context(), p.addr)
		wantNetError(t, err, nil)
		wantRead(t, p.atB, "held", nil)
	})
}

func TestNetworkWriteWaitsForReader(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := connectHosts(t, 1)
		wantNetError(t, p.atA.SetDeadline(time.Now().Add(time.Second)), nil)
		n, err := p.atA.Write(make([]byte, 1<<20))
		wantNetError(t, err, os.ErrDeadlineExceeded)
		if n == 0 || n == 1<<20 {
			t.Fatalf("wrote %d bytes, want a part", n)
		}
		wantNetError(t, p.atA.SetWriteDeadline(time.Time{}), nil)
		time.AfterFunc(time.Second, func() { p.atB.Close() })
		_, err = p.atA.Write([]byte("more"))
		wantNetError(t, err, syscall.EPIPE)
	})
}

func TestNetworkBreakAndKill(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := connectHosts(t, 1)
		p.b.Break()
		wantRead(t, p.atA, "", syscall.ECONNRESET)
		wantRead(t, p.atB, "", syscall.ECONNRESET)

		c, err := p.a.Dial(t.Context(), p.addr)
		wantNetError(t, err, nil)
		p.Isolate(p.b)
		p.b.Kill()
		wantRead(t, c, "", os.ErrDeadlineExceeded)
		p.Heal()
		wantRead(t, c, "", syscall.ECONNRESET)
		_, err = p.a.Dial(t.Context(), p.addr)
		wantNetError(t, err, syscall.ECONNREFUSED)
		_, err = p.b.Listen(p.addr)
		wantNetError(t, err, syscall.ENETDOWN)
		_, err = p.Host("b").Listen(p.addr)
		wantNetError(t, err, nil)
	})
}

func TestNetworkDelayIsSeededAndKeepsOrder(t *testing.T) {
	arrivals := func(seed uint64) (took []time.Duration) {
		bubble.Test(t, func(t *testing.T) {
			p, start := connectHosts(t, seed), time.Now()
			p.SetDelay(time.Second)
			const text = "abcdefgh"
			for _, letter := range text {
				writeText(t, p.atA, string(letter))
			}
			for i := range text {
				var got [1]byte
				if _, err := p.atB.Read(got[:]); err != nil || got[0] != text[i] {
					t.Fatalf("byte %d = %q, %v", i, got, err)
				}
				took = append(took, time.Since(start))
			}
		})
		return took
	}
	if one := arrivals(1); !slices.Equal(one, arrivals(1)) || slices.Equal(one, arrivals(2)) {
		t.Fatal("arrival times do not follow from the seed")
	}
}

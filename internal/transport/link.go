package transport

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// stallTimeout is how long a peer may read nothing while bytes wait for it.
	stallTimeout = 30 * time.Second
	// keptBufferBytes is the largest send buffer that is used again.
	keptBufferBytes = 1 << 20
)

var errStalled = fmt.Errorf("the peer has read nothing for %v", stallTimeout)

// A link lies between TLS and the socket. TLS cannot resume a partial write, so
// once the handshake is over the link takes every write into memory. Its owner
// then moves the bytes on, with or without waiting, and many records leave in
// one system call.
type link struct {
	net.Conn
	// try writes what the socket takes without waiting. It is nil where that
	// cannot be done.
	try func([]byte) int

	// Only the holder of the read turn uses this.
	poller poller

	// holding is set before the link is shared.
	holding bool
	// mu is needed because TLS also writes from the reader: alerts, key updates.
	mu   sync.Mutex
	held []byte

	// Only the holder of the write turn uses these.
	out  []byte
	sent int
}

func newLink(socket net.Conn) *link {
	return &link{Conn: socket, try: tryWriter(socket), poller: newPoller(socket)}
}

func (l *link) Read(p []byte) (int, error) {
	if n := l.poller.read(p); n > 0 {
		return n, nil
	}
	return l.Conn.Read(p)
}

func (l *link) Write(p []byte) (int, error) {
	if !l.holding {
		return l.Conn.Write(p)
	}
	l.mu.Lock()
	l.held = append(l.held, p...)
	l.mu.Unlock()
	return len(p), nil
}

// push sends p through stream, which ends in this link, without waiting. It
// reports whether all has left; if not, finish must come before the next push.
func (l *link) push(stream io.Writer, p []byte) (bool, error) {
	if _, err := stream.Write(p); err != nil {
		return false, err
	}
	l.mu.Lock()
	l.out, l.held = l.held, recycle(l.out)
	l.mu.Unlock()
	if l.sent = 0; l.try != nil {
		l.sent = l.try(l.out)
	}
	return l.sent == len(l.out), nil
}

// finish waits until the socket has taken what push left over.
func (l *link) finish() error {
	for l.sent < len(l.out) {
		// Setting a deadline fails only on a closed socket, as the write will.
		_ = l.SetWriteDeadline(time.Now().Add(stallTimeout))
		n, err := l.Conn.Write(l.out[l.sent:])
		_ = l.SetWriteDeadline(time.Time{})
		l.sent += n
		switch timedOut := errors.Is(err, os.ErrDeadlineExceeded); {
		case timedOut && n == 0:
			return errStalled
		case err != nil && !timedOut:
			return err
		}
	}
	return nil
}

// recycle empties a buffer for reuse, unless a burst has made it too large to keep.
func recycle(b []byte) []byte {
	if cap(b) > keptBufferBytes {
		return nil
	}
	return b[:0]
}

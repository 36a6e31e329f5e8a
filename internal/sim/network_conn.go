package sim

import (
	"bytes"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// windowBytes is how much a connection takes before its peer has to read.
const windowBytes = 256 << 10

// A conn is one end of a connection.
type conn struct {
	host *Host
	addr net.Addr
	peer *conn
	in   stream
	err  error // why this end is shut

	readDeadline, writeDeadline time.Time
}

// A stream is what has been sent to one end, and not yet read.
type stream struct {
	segments []segment
	bytes    int
	changed  event // wakes its reader and its writer
}

type segment struct {
	data []byte
	end  error // if set, the last segment
	due  time.Time
	held bool // by a partition
}

func (s segment) arrived() bool { return !s.held && !time.Now().Before(s.due) }

func (s *stream) release() {
	for i := range s.segments {
		s.segments[i].held = false
	}
	s.changed.fire()
}

func (c *conn) send(s segment) {
	out := &c.peer.in
	s.held = c.host.network.holds(c.host.name, c.peer.host.name)
	s.due = c.host.whenAwake(c.peer.host.whenAwake(s.due))
	c.host.traffic.Bytes += len(s.data)
	out.segments = append(out.segments, s)
	out.bytes += len(s.data)
	out.changed.fire()
}

// shut fails this end with local, and has the peer read remote. Only after an
// orderly close does the peer first get the bytes still on their way.
func (c *conn) shut(local, remote error) {
	if c.err != nil {
		return
	}
	c.err = local
	delete(c.host.conns, c)
	c.in.changed.fire()
	if out := &c.peer.in; remote != io.EOF { //nolint:errorlint // never wrapped here
		if i := slices.IndexFunc(out.segments, func(s segment) bool { return !s.arrived() }); i >= 0 {
			out.segments = out.segments[:i]
		}
	}
	c.send(segment{end: remote})
}

func expired(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (c *conn) Read(p []byte) (int, error) {
	n := c.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if err := c.failure("read", c.readDeadline); err != nil {
			return 0, err
		}
		until := c.readDeadline
		if len(c.in.segments) > 0 {
			switch next := c.in.segments[0]; {
			case next.arrived() && next.end != nil:
				return 0, next.end
			case next.arrived():
				return c.in.read(p), nil
			case !next.held && (until.IsZero() || next.due.Before(until)):
				until = next.due
			}
		}
		n.wait(&c.in.changed, nil, until)
	}
}

func (s *stream) read(p []byte) int {
	next := &s.segments[0]
	n := copy(p, next.data)
	if next.data = next.data[n:]; len(next.data) == 0 {
		s.segments[0], s.segments = segment{}, s.segments[1:]
	}
	s.bytes -= n
	s.changed.fire()
	return n
}

func (c *conn) Write(p []byte) (written int, err error) {
	n, out := c.host.network, &c.peer.in
	n.mu.Lock()
	defer n.mu.Unlock()
	c.host.traffic.Writes++
	for written < len(p) {
		if err := c.failure("write", c.writeDeadline); err != nil {
			return written, err
		}
		if c.peer.err != nil && !c.in.segments[len(c.in.segments)-1].held {
			return written, opError("write", c.peer.addr.String(), syscall.EPIPE)
		}
		if room := min(len(p)-written, windowBytes-out.bytes); room > 0 {
			c.send(segment{data: bytes.Clone(p[written : written+room]), due: n.arrival()})
			written += room
		} else {
			n.wait(&out.changed, nil, c.writeDeadline)
		}
	}
	return written, nil
}

func (c *conn) failure(op string, deadline time.Time) error {
	switch {
	case c.err != nil:
		return opError(op, c.peer.addr.String(), c.err)
	case expired(deadline):
		return opError(op, c.peer.addr.String(), os.ErrDeadlineExceeded)
	}
	return nil
}

func (c *conn) Close() error {
	return c.change(func() { c.shut(net.ErrClosed, io.EOF) })
}

func (c *conn) LocalAddr() net.Addr  { return c.addr }
func (c *conn) RemoteAddr() net.Addr { return c.peer.addr }

func (c *conn) SetDeadline(t time.Time) error {
	return c.change(func() { c.readDeadline, c.writeDeadline = t, t })
}

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.change(func() { c.readDeadline = t })
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.change(func() { c.writeDeadline = t })
}

// change applies an edit, and has blocked reads and writes look again.
func (c *conn) change(edit func()) error {
	c.host.network.mu.Lock()
	defer c.host.network.mu.Unlock()
	if c.err != nil {
		return net.ErrClosed
	}
	edit()
	c.in.changed.fire()
	c.peer.in.changed.fire()
	return nil
}

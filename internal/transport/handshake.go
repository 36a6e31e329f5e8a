package transport

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/ident"
)

// The wire versions that this build speaks.
const (
	oldestVersion = 1
	newestVersion = 1
)

// A hello is the first frame from each end, the dialer's first. It is JSON, and
// keeps its frame layout, so that any two builds can say why they differ.
type hello struct {
	// Both ends use the newest version that is in both ranges.
	Oldest  int          `json:"oldest"`
	Newest  int          `json:"newest"`
	Cluster string       `json:"cluster"`
	From    ident.SiloID `json:"from"`
	To      ident.SiloID `json:"to"`
	Client  bool         `json:"client,omitempty"`
	// Full, from the listener, says why it has no room for the dialer.
	Full string `json:"full,omitempty"`
}

func (n *Node) hello(to ident.SiloID) *outgoing { return n.helloOrRefusal(to, "") }

func (n *Node) helloOrRefusal(to ident.SiloID, full string) *outgoing {
	// Marshal cannot fail on these fields.
	body, _ := json.Marshal(hello{oldestVersion, newestVersion, n.cfg.Cluster, n.cfg.Self, to, n.cfg.Client, full})
	return &outgoing{frame: frame{kind: kindHello, Message: Message{Body: body}}}
}

// check reports why the sender of h and this node must not talk. Both ends
// reach the same verdict, each from the other's hello.
func (h hello) check(cfg *Config) error {
	switch {
	case max(h.Oldest, oldestVersion) > min(h.Newest, newestVersion):
		return fmt.Errorf("the peer speaks wire versions %d to %d, and this build %d to %d",
			h.Oldest, h.Newest, oldestVersion, newestVersion)
	case h.Cluster != cfg.Cluster:
		return fmt.Errorf("the peer belongs to cluster %s, not %s", ident.Printable(h.Cluster), ident.Printable(cfg.Cluster))
	case h.From.IsZero():
		return errors.New("the peer gave no identity")
	case h.To != cfg.Self:
		return fmt.Errorf("the peer is looking for silo %s", ident.Printable(h.To.String()))
	}
	return nil
}

// A session is a socket that is not yet a Conn.
type session struct {
	link   *link
	stream io.ReadWriter
	in     decoder
}

// newSession takes the TLS role that secure gives. The TLS handshake happens
// with the first read or write.
func (n *Node) newSession(socket net.Conn, secure func(net.Conn, *tls.Config) *tls.Conn) *session {
	s := &session{link: newLink(socket), in: decoder{limit: pieceBytes}}
	if s.stream = s.link; n.cfg.TLS != nil {
		s.stream = secure(s.link, n.cfg.TLS)
	}
	return s
}

// within runs a step of the handshake. If ctx ends first it closes the socket,
// which interrupts the step.
func (s *session) within(ctx context.Context, step func() error) error {
	stop := context.AfterFunc(ctx, func() { s.link.Close() })
	err := step()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

func (s *session) writeHello(h *outgoing) error {
	_, err := s.stream.Write(h.appendTo(nil))
	return err
}

func (s *session) readHello() (h hello, err error) {
	var f frame
	for ok := false; !ok; {
		if ok, err = s.in.next(&f); !ok && err == nil {
			err = s.in.fill(s.stream)
		}
		if err != nil {
			return h, err
		}
	}
	if f.kind != kindHello {
		return h, fmt.Errorf("%w: kind %d came before the handshake", errMalformed, f.kind)
	}
	if err := json.Unmarshal(f.Body, &h); err != nil {
		return h, fmt.Errorf("%w: handshake: %w", errMalformed, err)
	}
	return h, nil
}

// greet is the dialer's side of the handshake.
func (n *Node) greet(s *session, to ident.SiloID) error {
	if err := s.writeHello(n.hello(to)); err != nil {
		return err
	}
	h, err := s.readHello()
	if err != nil {
		return err
	}
	if h.From != to {
		return fmt.Errorf("%w: silo %s of cluster %s answers at its address",
			ErrGone, ident.Printable(h.From.String()), ident.Printable(h.Cluster))
	}
	if h.Full != "" {
		return fmt.Errorf("%w: %s", fault.ErrOverloaded, peerText(h.Full))
	}
	return h.check(&n.cfg)
}

// vet is the listener's side of the handshake, but for its hello to a peer that
// passes: see [Node.admit].
func (n *Node) vet(s *session) (hello, error) {
	h, err := s.readHello()
	if err != nil {
		return h, err
	}
	if err = h.check(&n.cfg); err != nil {
		_ = s.writeHello(n.hello(h.From)) // A courtesy: it shows the peer what is wrong.
	}
	return h, err
}

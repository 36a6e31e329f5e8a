package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net"
	"runtime"
	"sync"
)

// The floor's frames have one size for a whole row, and start with the caller's
// id. An echo's frame is its payload. Any other comes back with the count in it.
const (
	smallFrame  = 32
	idSize      = 4
	countOffset = 8
	readBuffer  = 64 << 10
)

func frameSize(r *row) int { return cmp.Or(r.payload, smallFrame) }

func serveFloor(s setup) (*node, error) {
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = answerFrames(s.row, conn)
		}
		if !errors.Is(err, io.EOF) {
			log.Fatal(err)
		}
	}()
	return &node{address: listener.Addr().String()}, nil
}

func answerFrames(r *row, conn net.Conn) error {
	keys := r.keys()
	grains := newBareGrains(keys)
	answer := func(frame []byte, n int64) []byte {
		if r.method == count {
			binary.LittleEndian.PutUint64(frame[countOffset:], uint64(n))
		}
		return frame
	}
	// A lone caller gets a bare round trip, with no turn and no other goroutine.
	if r.callers == 1 {
		g := grains.get(keys[0])
		for frame := make([]byte, frameSize(r)); ; {
			if _, err := io.ReadFull(conn, frame); err != nil {
				return err
			}
			if _, err := conn.Write(answer(frame, g.count())); err != nil {
				return err
			}
		}
	}
	in, out := bufio.NewReaderSize(conn, readBuffer), newOutbox(conn)
	for i := 0; ; i++ {
		frame, key := make([]byte, frameSize(r)), keys[i%len(keys)]
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		go func() { out.put(answer(frame, grains.get(key).call(context.Background()))) }()
	}
}

// A line is one caller's share of the connection.
type line struct {
	request, response []byte
	answered          chan struct{}
}

func dialFloor(s setup) *node {
	lines := make([]line, s.callers)
	for id := range lines {
		lines[id] = line{make([]byte, frameSize(s.row)), make([]byte, frameSize(s.row)), make(chan struct{}, 1)}
		binary.LittleEndian.PutUint32(lines[id].request, uint32(id))
	}
	var exchange func(request []byte, on *line) error
	meet := func(address string) error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			exchange = exchangeOver(conn, lines)
		}
		return err
	}
	return &node{meet: meet, call: func(_ context.Context, from *caller, _ string) (reply, error) {
		on := &lines[from.id]
		if s.method == echo {
			return reply{payload: on.response}, exchange(from.payload, on)
		}
		err := exchange(on.request, on)
		return reply{number: int64(binary.LittleEndian.Uint64(on.response[countOffset:]))}, err
	}}
}

// exchangeOver returns a function that sends a frame and fills its line's response.
func exchangeOver(conn net.Conn, lines []line) func(request []byte, on *line) error {
	if len(lines) == 1 {
		return func(request []byte, on *line) error {
			if _, err := conn.Write(request); err != nil {
				return err
			}
			_, err := io.ReadFull(conn, on.response)
			return err
		}
	}
	var broken error
	go func() {
		broken = deliver(bufio.NewReaderSize(conn, readBuffer), lines)
		for _, l := range lines {
			close(l.answered)
		}
	}()
	out := newOutbox(conn)
	return func(request []byte, on *line) error {
		out.put(request)
		if _, ok := <-on.answered; !ok {
			return broken
		}
		return nil
	}
}

func deliver(in *bufio.Reader, lines []line) error {
	for {
		id, err := in.Peek(idSize)
		if err != nil {
			return err
		}
		to := &lines[binary.LittleEndian.Uint32(id)]
		if _, err := io.ReadFull(in, to.response); err != nil {
			return err
		}
		to.answered <- struct{}{}
	}
}

// An outbox gathers frames from many goroutines into few writes.
type outbox struct {
	mu       sync.Mutex
	gathered []byte
	nonEmpty chan struct{}
}

func newOutbox(conn net.Conn) *outbox {
	o := &outbox{nonEmpty: make(chan struct{}, 1)}
	go o.drain(conn)
	return o
}

func (o *outbox) put(frame []byte) {
	o.mu.Lock()
	o.gathered = append(o.gathered, frame...)
	wasEmpty := len(o.gathered) == len(frame)
	o.mu.Unlock()
	if wasEmpty {
		o.nonEmpty <- struct{}{}
	}
}

func (o *outbox) drain(conn net.Conn) {
	defer conn.Close() // so that the reader reports a failed write
	for batch := []byte(nil); ; {
		<-o.nonEmpty
		runtime.Gosched() // let goroutines that are ready add their frames
		o.mu.Lock()
		batch, o.gathered = o.gathered, batch[:0]
		o.mu.Unlock()
		if _, err := conn.Write(batch); err != nil {
			return
		}
	}
}

package transport

import "github.com/granary/granary/internal/buffer"

const (
	// A request waits for room while its lane holds this much.
	mainLaneBytes = 4 << 20
	bulkLaneBytes = 16 << 20
	// Replies cannot wait. Past replyBacklogBytes each is replaced by a short
	// failure, and past backlogBytes the connection is closed.
	replyBacklogBytes = 256 << 20
	backlogBytes      = replyBacklogBytes + 16<<20
	// Past nodeBacklogBytes in sum, so is each reply to a peer that is behind by more
	// than a piece.
	nodeBacklogBytes = 1 << 30
)

// An outbox holds the frames that wait to leave, in two lanes. Each batch is
// the whole main lane and one piece of the bulk lane, so a small frame waits
// behind one piece of a large one, not all of it.
//
// A frame in the main lane may thus overtake earlier ones in the bulk lane.
// Frames that must not do so join the bulk lane, whatever their size:
//   - a request behind a one-way message, whose sender has moved on and may
//     count on the order (the sender of a call is still waiting);
//   - a cancellation or a step of the closing, which speak of earlier frames.
type outbox struct {
	main   []byte
	frames int // in main

	bulk        []bulkFrame
	bulkBytes   int
	bulkOneWays int
}

type bulkFrame struct {
	whole  *buffer.Buffer
	rest   []byte
	oneWay bool
}

// An outgoing is a frame on its way into an outbox.
type outgoing struct {
	frame
	// large is the encoding of a frame too large for the main lane.
	large *buffer.Buffer
}

// prepare copies a large message now, so that no lock is held meanwhile.
func (f *outgoing) prepare() {
	if f.size() > pieceBytes {
		f.large = f.encode()
	}
}

func (f *outgoing) encode() *buffer.Buffer {
	b := buffer.Get(headerBytes + f.size())
	b.Bytes = f.appendTo(b.Bytes)
	return b
}

func (o *outbox) isBulk(f *outgoing) bool {
	switch f.kind {
	case kindRequest:
		return f.large != nil || o.bulkOneWays > 0
	case kindCancel, kindSettled, kindEnd:
		return len(o.bulk) > 0
	default:
		return f.large != nil
	}
}

func (o *outbox) hasRoom(f *outgoing) bool {
	if o.isBulk(f) {
		return o.bulkBytes < bulkLaneBytes
	}
	return len(o.main) < mainLaneBytes
}

func (o *outbox) size() int { return len(o.main) + o.bulkBytes }

func (o *outbox) add(f *outgoing) {
	if !o.isBulk(f) {
		o.main = f.appendTo(o.main)
		o.frames++
		return
	}
	b := bulkFrame{whole: f.large, oneWay: f.kind == kindRequest && f.id == 0}
	if b.whole == nil {
		b.whole = f.encode()
	}
	b.rest = b.whole.Bytes
	o.bulk = append(o.bulk, b)
	o.bulkBytes += len(b.rest)
	if b.oneWay {
		o.bulkOneWays++
	}
}

// take returns the next batch, and keeps spare to gather the one after.
func (o *outbox) take(spare []byte) []byte {
	batch := o.main
	o.main, o.frames = recycle(spare), 0
	for budget := pieceBytes; budget > 0 && len(o.bulk) > 0; {
		b := &o.bulk[0]
		n := min(budget, len(b.rest))
		piece := frame{kind: kindPiece, Message: Message{Body: b.rest[:n]}}
		batch = piece.appendTo(batch)
		budget -= n
		o.bulkBytes -= n
		if b.rest = b.rest[n:]; len(b.rest) == 0 {
			if b.oneWay {
				o.bulkOneWays--
			}
			b.whole.Release()
			o.bulk[0], o.bulk = bulkFrame{}, o.bulk[1:]
		}
	}
	return batch
}

package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A frame is a little-endian header, then metadata, then a body:
//
//	body bytes (4) | metadata bytes (2) | kind (1) | service (1) | id (8)
//
// Metadata is keys and values in turn, each after its length (2).
type frame struct {
	kind    kind
	service Service
	id      uint64
	Message
}

type kind uint8

// The kinds are part of the wire format.
const (
	kindHello   kind = iota + 1 // the handshake, in both directions
	kindRequest                 // one-way if its id is 0
	kindReply
	kindRefused // the handler did not take the request; the body says why
	kindFailed  // it did, but there is no reply; the body says why
	kindCancel
	kindView  // the id is the sender's view number
	kindPiece // the body is the next bytes of the bulk lane
	kindClosing
	kindSettled
	kindEnd
	kindAlive // from a client, now and then
	kindLimit
)

// causeOverloaded, as the service of a kindRefused or kindFailed frame, stands
// for fault.ErrOverloaded.
const causeOverloaded Service = 1

const (
	headerBytes = 16
	// pieceBytes is the most that a frame of the main lane holds after its
	// header. Larger frames travel in pieces.
	pieceBytes = 64 << 10
)

var errMalformed = errors.New("malformed frame")

func metaBytes(meta map[string]string) (n int) {
	if len(meta) == 0 {
		return 0 // Cheaper than starting to range.
	}
	for k, v := range meta {
		n += 4 + len(k) + len(v)
	}
	return n
}

func (m Message) size() int { return metaBytes(m.Meta) + len(m.Body) }

func (m Message) check() error {
	if len(m.Body) > MaxBodyBytes {
		return fmt.Errorf("%w: its body has %d bytes; the limit is %d", ErrTooLarge, len(m.Body), MaxBodyBytes)
	}
	if n := metaBytes(m.Meta); n > MaxMetaBytes {
		return fmt.Errorf("%w: its metadata has %d bytes; the limit is %d", ErrTooLarge, n, MaxMetaBytes)
	}
	return nil
}

// appendTo encodes a frame whose message has passed check.
func (f *frame) appendTo(b []byte) []byte {
	le, meta := binary.LittleEndian, metaBytes(f.Meta)
	b = le.AppendUint64(b, uint64(len(f.Body))|uint64(meta)<<32|uint64(f.kind)<<48|uint64(f.service)<<56)
	b = le.AppendUint64(b, f.id)
	if meta > 0 {
		for k, v := range f.Meta {
			b = append(le.AppendUint16(b, uint16(len(k))), k...)
			b = append(le.AppendUint16(b, uint16(len(v))), v...)
		}
	}
	return append(b, f.Body...)
}

// claimedBytes returns the length of the frame whose header, which has passed decode,
// starts b.
func claimedBytes(b []byte) int {
	return headerBytes + int(binary.LittleEndian.Uint32(b)) + int(binary.LittleEndian.Uint16(b[4:]))
}

// decode fills f from the frame that starts b, and returns its length, or 0 if
// b holds only part of it. The body aliases b. A frame may hold at most limit
// bytes after its header.
func (f *frame) decode(b []byte, limit int) (int, error) {
	if len(b) < headerBytes {
		return 0, nil
	}
	le := binary.LittleEndian
	body, meta := int64(le.Uint32(b)), int(le.Uint16(b[4:]))
	f.kind, f.service, f.id = kind(b[6]), Service(b[7]), le.Uint64(b[8:])
	if f.kind == 0 || f.kind >= kindLimit {
		return 0, fmt.Errorf("%w: unknown kind %d", errMalformed, f.kind)
	}
	if size := body + int64(meta); size > int64(limit) {
		return 0, fmt.Errorf("%w: it claims %d bytes; the limit is %d", errMalformed, size, limit)
	}
	end := headerBytes + meta + int(body)
	if len(b) < end {
		return 0, nil
	}
	f.Message = Message{Body: b[headerBytes+meta : end : end]}
	if meta > 0 {
		if f.Meta = decodeMeta(b[headerBytes : headerBytes+meta]); f.Meta == nil {
			return 0, fmt.Errorf("%w: its metadata ends within an entry", errMalformed)
		}
	}
	return end, nil
}

// decodeMeta returns nil if b is cut short.
func decodeMeta(b []byte) map[string]string {
	meta := map[string]string{}
	for len(b) > 0 {
		var entry [2]string
		for i := range entry {
			if len(b) < 2 {
				return nil
			}
			end := 2 + int(binary.LittleEndian.Uint16(b))
			if len(b) < end {
				return nil
			}
			entry[i], b = string(b[2:end]), b[end:]
		}
		meta[entry[0]] = entry[1]
	}
	return meta
}

package router

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"
)

// A header precedes the arguments in the body of a call. All numbers are
// little-endian:
//
//	timeout   8 bytes, in nanoseconds: silos never compare clocks
//	forwards  the low 6 bits of 1 byte
//	claim     its top 2 bits
//	depth     2 bytes
//	lengths   2 bytes each, of the four that follow
//	passes    8 bytes each
//	method    Type.Method
//	key
//	trace     see telemetry.Append; it is here so that a forwarded call keeps it
type header struct {
	timeout  time.Duration
	forwards int
	claim    claim
	depth    int
	passes   []uint64
	// These point into the body.
	method, key, trace []byte
}

const (
	fixedHeaderBytes = 19
	claimShift       = 6
)

var le = binary.LittleEndian

func appendHeader(b []byte, method, key string, depth int, passes []uint64, trace ...byte) []byte {
	b = append(b, make([]byte, 9)...) // for stamp
	for _, n := range [...]int{depth, len(passes), len(method), len(key), len(trace)} {
		b = le.AppendUint16(b, uint16(n))
	}
	for _, pass := range passes {
		b = le.AppendUint64(b, pass)
	}
	return append(append(append(b, method...), key...), trace...)
}

// stamp writes the part of a header that changes from one attempt to the next.
func stamp(body []byte, timeout time.Duration, forwards int, c claim) {
	le.PutUint64(body, uint64(timeout))
	body[8] = byte(forwards) | byte(c)<<claimShift
}

var errShortHeader = errors.New("the call's header is cut short")

// parseHeader returns the header and where the arguments start.
func parseHeader(body []byte) (h header, args int, err error) {
	if len(body) < fixedHeaderBytes {
		return h, 0, errShortHeader
	}
	h.timeout, h.forwards, h.depth = time.Duration(le.Uint64(body)), int(body[8]%(1<<claimShift)), int(le.Uint16(body[9:]))
	h.claim = claim(body[8] >> claimShift)
	method := fixedHeaderBytes + 8*int(le.Uint16(body[11:]))
	key := method + int(le.Uint16(body[13:]))
	trace := key + int(le.Uint16(body[15:]))
	if args = trace + int(le.Uint16(body[17:])); args > len(body) {
		return h, 0, errShortHeader
	}
	for at := fixedHeaderBytes; at < method; at += 8 {
		h.passes = append(h.passes, le.Uint64(body[at:]))
	}
	h.method, h.key, h.trace = body[method:key], body[key:trace], body[trace:args]
	return h, args, nil
}

// names splits the method's full name.
func (h *header) names() (grainType, method string) {
	dot := bytes.LastIndexByte(h.method, '.')
	return string(h.method[:max(dot, 0)]), string(h.method[dot+1:])
}

package router

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

func TestHeaderRoundTrip(t *testing.T) {
	body := append(appendHeader(nil, "a.b.Method", "k\x00", 300, []uint64{1, 1 << 63}, []byte("trace")...), "args"...)
	stamp(body, time.Hour, maxForwards, seen)
	h, args, err := parseHeader(body)
	grainType, method := h.names()
	if err != nil || h.timeout != time.Hour || h.forwards != maxForwards || h.claim != seen || h.depth != 300 ||
		!slices.Equal(h.passes, []uint64{1, 1 << 63}) || grainType != "a.b" || method != "Method" ||
		string(h.key) != "k\x00" || string(h.trace) != "trace" || string(body[args:]) != "args" {
		t.Fatalf("%+v, %q, %v", h, body[args:], err)
	}
	for cut := range args {
		if _, _, err := parseHeader(body[:cut]); err == nil {
			t.Fatalf("a header cut at %d of %d bytes was accepted", cut, args)
		}
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(appendHeader(nil, "Type.Method", "key", 1, []uint64{7}, []byte("trace")...))
	f.Add(bytes.Repeat([]byte{0xff}, 40))
	f.Fuzz(func(t *testing.T, body []byte) {
		h, args, err := parseHeader(body)
		if err != nil {
			return
		}
		again := appendHeader(nil, string(h.method), string(h.key), h.depth, h.passes, h.trace...)
		if stamp(again, h.timeout, h.forwards, h.claim); !bytes.Equal(again, body[:args]) {
			t.Fatalf("%x became %x", body[:args], again)
		}
	})
}

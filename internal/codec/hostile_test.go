package codec_test

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/granary/granary/internal/codec"
)

func rejects[T any](b []byte, parts ...string) func(*testing.T) {
	return func(t *testing.T) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decoded[T](t, b)
		runtime.ReadMemStats(&after)
		wantError(t, err, parts...)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(1<<20+200*len(b)) {
			t.Fatalf("allocated %d bytes for an input of %d", allocated, len(b))
		}
	}
}

func TestHostileInput(t *testing.T) {
	type nest []nest
	type page struct{ Words [4096]int64 }
	emptyStructs := append(msgp.AppendArrayHeader(nil, 5000), bytes.Repeat([]byte{0x80}, 5000)...)
	cases{
		"nothing":           rejects[int](nil, "truncated"),
		"trailing":          rejects[int]([]byte{1, 2}, "1 bytes follow"),
		"reserved byte":     rejects[int]([]byte{0xc1}, "0xc1"),
		"oversized":         rejects[int](make([]byte, codec.MaxBytes+1), "16 MiB"),
		"long slice":        rejects[[]struct{}](msgp.AppendArrayHeader(nil, 1<<32-1), "truncated"),
		"long map":          rejects[map[int]int](msgp.AppendMapHeader(nil, 1<<19), "truncated"),
		"nested claims":     rejects[nest](bytes.Repeat(msgp.AppendArrayHeader(nil, 3000), 2000), "truncated"),
		"big structs":       rejects[[]page](emptyStructs, "grow past the limit"),
		"deep":              rejects[nest](bytes.Repeat([]byte{0x91}, 100_000), "nested deeper"),
		"deep unknown":      rejects[item](append([]byte("\x81\xa1x"), bytes.Repeat([]byte{0x91}, 1<<20)...), "item.x", "truncated"),
		"unnamed field":     rejects[item]([]byte{0x81, 1, 1}, "should be named"),
		"repeated key":      rejects[map[int]int]([]byte{0x82, 1, 1, 1, 2}, "two keys"),
		"ref without a key": rejects[accountRef]([]byte("\x91\xa7Account"), "accountRef"),
	}.run(t)
}

func TestEveryTruncationFails(t *testing.T) {
	b := encoded(t, sample())
	for n := range b {
		if _, err := decoded[everything](t, b[:n]); err == nil {
			t.Fatalf("decoded %d of %d bytes", n, len(b))
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encoded(f, sample()))
	f.Add(encoded(f, map[string][]newLine{"Items": {{Note: "a"}}, "Tree": {{N: 1}}}))
	f.Add([]byte("\x82\xa5Items\x92\x80\x81\xa1x\x01\xa5Items\x90")) // a field twice
	p := plan[everything](f)
	f.Fuzz(func(t *testing.T, b []byte) {
		var v, again everything
		u, err := p.DecodeStored(b, &v, callee)
		equal(t, p.Decode(b, new(everything), callee) == nil, err == nil)
		if err != nil {
			return
		}
		rewritten, _, err := p.AppendStored(nil, &v, u)
		check(t, err)
		kept, err := p.DecodeStored(rewritten, &again, callee)
		check(t, err)
		equal(t, kept == nil, u == nil)
		_, err = p.Detach(&v, callee)
		check(t, err)
	})
}

package transport

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"
	"testing/iotest"
)

func decodeAll(r io.Reader) (frames []frame, d *decoder, err error) {
	d = &decoder{limit: MaxBodyBytes + MaxMetaBytes}
	for err == nil {
		var f frame
		var ok bool
		if ok, err = d.next(&f); ok {
			f.Body = bytes.Clone(f.Body)
			frames = append(frames, f)
		} else if err == nil {
			err = d.fill(r)
		}
	}
	return frames, d, err
}

// Whatever the bytes, they decode alike however they are split, in memory that is
// bounded by their number, to frames that survive being encoded again.
func FuzzDecoder(f *testing.F) {
	request := frame{kind: kindRequest, service: 3, id: 9, Message: Message{map[string]string{"k": "v"}, []byte("body")}}
	f.Add(request.appendTo((&frame{kind: kindView, id: 4}).appendTo(nil)))
	f.Add(request.appendTo(nil)[:20])
	f.Add([]byte("GET / HTTP/1.1\r\nHost: silo\r\n\r\n"))
	f.Add([]byte{0, 0, 0, 1, 0, 0, byte(kindReply), 0, 0, 0, 0, 0, 0, 0, 0, 0, 1})
	f.Fuzz(func(t *testing.T, input []byte) {
		frames, d, err := decodeAll(bytes.NewReader(input))
		if !errors.Is(err, io.EOF) && !errors.Is(err, errMalformed) {
			t.Fatalf("error = %v", err)
		}
		if cap(d.buf) > 2*len(input)+pieceBytes {
			t.Fatalf("%d bytes took a buffer of %d", len(input), cap(d.buf))
		}
		split, _, splitErr := decodeAll(iotest.OneByteReader(bytes.NewReader(input)))
		if !reflect.DeepEqual(frames, split) || err.Error() != splitErr.Error() {
			t.Fatalf("whole: %v, %v; split: %v, %v", frames, err, split, splitErr)
		}
		var encoded []byte
		for _, fr := range frames {
			encoded = fr.appendTo(encoded)
		}
		if again, _, _ := decodeAll(bytes.NewReader(encoded)); !reflect.DeepEqual(frames, again) {
			t.Fatalf("%v came back as %v", frames, again)
		}
	})
}

func TestDecoderFreesALargeFrame(t *testing.T) {
	d := decoder{limit: MaxBodyBytes}
	d.add((&frame{kind: kindReply, Message: Message{Body: noise(1 << 20)}}).appendTo(nil))
	d.add([]byte{1})
	must(d.next(new(frame)))
	if d.shrink(); cap(d.buf) > 1<<10 || d.buffered() != 1 {
		t.Fatalf("%d bytes remain in a buffer of %d", d.buffered(), cap(d.buf))
	}
}

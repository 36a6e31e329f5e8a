package transport

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/granary/granary/internal/buffer"
)

// A decoder splits the bytes of one lane into frames. Its buffer grows with the
// bytes that arrive, never with the length that a header claims.
type decoder struct {
	limit int    // of a frame, after its header
	buf   []byte // buf[start:] is not yet decoded
	start int
	// lent is where buf lies, in the bulk lane.
	lent *buffer.Buffer
}

// next fills f with the next frame, if all of it has arrived. Its body is valid
// until more bytes are added.
func (d *decoder) next(f *frame) (bool, error) {
	n, err := f.decode(d.buf[d.start:], d.limit)
	d.start += n
	return n > 0, err
}

func (d *decoder) buffered() int { return len(d.buf) - d.start }

// fill adds the bytes of one read.
func (d *decoder) fill(r io.Reader) error {
	const readBytes = 16 << 10 // TLS returns one record at a time.
	d.buf = slices.Grow(append(d.buf[:0], d.buf[d.start:]...), readBytes)
	d.start = 0
	n, err := r.Read(d.buf[len(d.buf):cap(d.buf)])
	d.buf = d.buf[:len(d.buf)+n]
	switch {
	case n > 0:
		return nil // The next read repeats any error.
	case errors.Is(err, io.EOF) && len(d.buf) > 0:
		return fmt.Errorf("%w: truncated after %d bytes", errMalformed, len(d.buf))
	}
	return err
}

// add appends a piece. The buffer grows in long steps, up to what the frame claims,
// since each step copies it.
func (d *decoder) add(piece []byte) {
	if size := len(d.buf) + len(piece); size > cap(d.buf) {
		const step = 16
		if len(d.buf) >= headerBytes {
			size = max(size, min(step*size, claimedBytes(d.buf)+pieceBytes))
		}
		d.move(size)
	}
	d.buf = append(d.buf, piece...)
}

// shrink frees the memory of the frames already decoded.
func (d *decoder) shrink() {
	if d.start > 0 {
		d.move(d.buffered())
	}
}

// move takes what is not yet decoded to a buffer with room for size bytes.
func (d *decoder) move(size int) {
	old := d.lent
	d.lent = buffer.Get(size)
	d.buf, d.start = append(d.lent.Bytes, d.buf[d.start:]...), 0
	if old != nil {
		old.Release()
	}
}

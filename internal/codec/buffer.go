package codec

import "sync"

// A Buffer is reusable room for one encoding. Bytes starts empty.
type Buffer struct{ Bytes []byte }

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns an empty buffer.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Release gives the buffer back. Neither it nor its bytes may be used afterwards.
func (b *Buffer) Release() {
	// A waiting call is charged for its length, so it must not hold much more.
	const largestKept = 8 << 10
	if cap(b.Bytes) <= largestKept {
		b.Bytes = b.Bytes[:0]
		buffers.Put(b)
	}
}

// Package buffer lends room for bytes on their way. A large message is copied at
// several steps, and fresh memory for each would cost more than all the rest.
package buffer

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// A Buffer is reusable room. Bytes starts empty, and may be replaced by append.
type Buffer struct{ Bytes []byte }

const smallest = 256

// classes[i] holds buffers with room for at least smallest<<i bytes, and less than
// twice that. So what is charged for its length never holds much more.
var classes [18]sync.Pool

func classFor(size int) int { return min(bits.Len(uint(max(size, 1)-1)/smallest), len(classes)-1) }

// Get returns an empty buffer with room for size bytes, up to 32 MiB.
func Get(size int) *Buffer {
	class := classFor(size)
	if b, ok := classes[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{make([]byte, 0, smallest<<class)}
}

// Of returns a buffer that holds a copy of p.
func Of(p []byte) *Buffer {
	b := Get(len(p))
	b.Bytes = append(b.Bytes, p...)
	return b
}

// Release gives the buffer back. Neither it nor its bytes may be used afterwards.
func (b *Buffer) Release() {
	if class := bits.Len(uint(cap(b.Bytes))/smallest) - 1; class >= 0 && class < len(classes) {
		b.Bytes = b.Bytes[:0]
		classes[class].Put(b)
	}
}

// Fit moves the bytes out of room that is far too large for them, as after a wrong
// guess. It is for a buffer that may be held for long.
func (b *Buffer) Fit() {
	const harmless = 8 << 10
	if cap(b.Bytes) > max(harmless, 4*len(b.Bytes)) {
		other := Of(b.Bytes)
		b.Bytes, other.Bytes = other.Bytes, b.Bytes
		other.Release()
	}
}

// A Guess sizes buffers for encodings whose length is known only afterwards, by the
// last one. Its zero value is ready.
type Guess struct{ class atomic.Int32 }

// Get returns an empty buffer.
func (g *Guess) Get() *Buffer { return Get(smallest << g.class.Load()) }

// Learn notes the length of an encoding.
func (g *Guess) Learn(size int) {
	if class := int32(classFor(size)); class != g.class.Load() {
		g.class.Store(class)
	}
}

package buffer

import "testing"

func TestRoomFitsTheSizeWhateverWasReleased(t *testing.T) {
	var guess Guess
	for size := 0; size < 1<<21; size += 1 + size/7 {
		(&Buffer{make([]byte, size)}).Release()
		guess.Learn(size)
		for _, b := range []*Buffer{Get(size), guess.Get()} {
			if len(b.Bytes) > 0 || cap(b.Bytes) < size || cap(b.Bytes) >= 4*max(size, smallest) {
				t.Fatalf("for %d bytes: length %d and room for %d", size, len(b.Bytes), cap(b.Bytes))
			}
			b.Release()
		}
	}
}

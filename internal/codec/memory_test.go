package codec

import (
	"reflect"
	"sync"
	"testing"
	"unsafe"
)

// beneath runs fn under the given number of small frames.
//
//go:noinline
func beneath(frames int, fn func()) {
	if frames == 0 {
		fn()
		return
	}
	beneath(frames-1, fn)
}

// At some depth of a fresh goroutine, the stack grows and so moves at each call that view makes.
func TestViewFollowsAStackThatMoves(t *testing.T) {
	n := &node{typ: reflect.TypeFor[int]()}
	for frames := range 2000 {
		var done sync.WaitGroup
		done.Go(func() {
			beneath(frames, func() {
				var onStack int
				if n.view(unsafe.Pointer(&onStack)).SetInt(1); onStack != 1 {
					t.Errorf("under %d frames, the write went to where the stack had been", frames)
				}
			})
		})
		done.Wait()
	}
}

package inspect

import (
	"os"
	"os/exec"
	"testing"
)

func TestHeapBeforeTheFirstCollection(t *testing.T) {
	if os.Getenv("GOGC") == "off" {
		if heapBytes() == 0 {
			t.Error("the heap is reported as empty")
		}
		return
	}
	fresh := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	fresh.Env = append(os.Environ(), "GOGC=off")
	if out, err := fresh.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

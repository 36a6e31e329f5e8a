package reminders

import (
	"slices"
	"testing"
	"time"
)

func TestEachKeyHasItsOwnReminders(t *testing.T) {
	keys := []string{"", "\x00", " a", "007", "7", "A", "a", "a\x00", "a/b", "ar", "\xfe", "\xff"} // in order
	run(t, 1, func(w *world) {
		for _, key := range keys {
			w.set(key, "r", schedule{At: w.at(2 * second)})
		}
		w.do("a", cancelling("rr")) // joined, they read as "ar" and "r" do
		w.wantStored(len(keys))
		time.Sleep(3 * second)
		var woken []string
		for _, tick := range w.ticks() {
			woken = append(woken, tick.key)
		}
		if slices.Sort(woken); !slices.Equal(woken, keys) {
			w.t.Fatalf("the ticks went to %q, want %q", woken, keys)
		}
	})
}

package transport

import "testing"

func TestPollsInVainGrowRare(t *testing.T) {
	var polled bool
	arrived := 0
	p := poller{try: func([]byte) int { polled = true; return arrived }}
	pollsIn := func(reads int) (polls int) {
		for range reads {
			p.expecting, polled = true, false
			if p.read(nil); polled {
				polls++
			}
		}
		return polls
	}
	if p.read(nil); polled {
		t.Error("it polled for a frame that nobody expects")
	}
	if polls := pollsIn(10 * longestPause); polls > 20 {
		t.Errorf("%d polls in vain", polls)
	}
	arrived = 1
	if polls := pollsIn(10 * longestPause); polls < 9*longestPause {
		t.Errorf("%d polls once the peer was quick again", polls)
	}
}

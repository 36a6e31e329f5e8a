package membership

import (
	"errors"
	"testing"
	"time"
)

func TestEvictedSiloCannotRefreshItsView(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.start(2)
		s[1].pause(20 * sec)
		w.settles(0, 11*sec, s[0])
		w.join(2)
		time.Sleep(20 * sec)
		<-s[1].Evicted()
		if view, err := s[1].Refresh(w.within(sec)); !errors.Is(err, ErrLeaseEnded) {
			t.Errorf("got %v, %v; want ErrLeaseEnded, as its view lacks the newcomer", view, err)
		}
	})
}

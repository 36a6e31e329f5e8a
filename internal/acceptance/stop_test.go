package acceptance

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
)

// afar has one host, and a caller that is another silo.
var afar = way{name: "afar", hosts: 1, copyLocally: true}

// slowly returns a script that takes d, and then counts itself.
func (w *world) slowly(d time.Duration, ran *atomic.Int64) int {
	return w.s(func(context.Context, *puppet) error {
		time.Sleep(d)
		ran.Add(1)
		return nil
	})
}

func (w *world) noteEnds() {
	w.onDeactivate = func(_ context.Context, p *puppet, _ granary.Reason) error { return w.note(p.key + " ended") }
}

func TestLastHostRunsTheOneWayCallsThatItAccepted(t *testing.T) {
	for _, y := range []way{local, afar} {
		t.Run(y.name, func(t *testing.T) {
			y.run(t, setUp{}, func(t *testing.T, w *world) {
				var ran atomic.Int64
				w.noteEnds()
				for range 8 {
					check(t, w.puppet("p").Tell(t.Context(), w.slowly(2*time.Second, &ran)))
				}
				stopped := start(func() error { return w.hosts[0].Stop(t.Context()) })
				time.Sleep(5 * time.Second)
				wantError(t, w.puppet("p").Tell(t.Context(), nothing), granary.ErrNotRun, granary.ErrStopped)
				check(t, <-stopped)
				wantEqual(t, "calls run", ran.Load(), 8)
				w.wantEvents(t, "p ended")
			})
		})
	}
}

func TestOneWayCallThatArrivesAfterTheLastGrainHasEndedRuns(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		client := w.Connect()
		p := GetPuppet(client, "p")
		check(t, p.Tell(t.Context(), nothing))
		synctest.Wait()
		w.noteEnds()
		w.Network().Block(w.HostOf(client), w.HostOf(w.hosts[0]))
		check(t, p.Tell(t.Context(), w.noting("ran")))
		stopped := start(func() error { return w.hosts[0].Stop(t.Context()) })
		time.Sleep(500 * time.Millisecond)
		w.Heal()
		check(t, <-stopped)
		w.wantEvents(t, "p ended", "ran", "p ended")
	})
}

func TestHostsThatStopTogetherRunTheirOneWayCalls(t *testing.T) {
	remote.run(t, setUp{}, func(t *testing.T, w *world) {
		var ran atomic.Int64
		for i := range 60 {
			check(t, w.puppet(strconv.Itoa(i%12)).Tell(t.Context(), w.slowly(time.Second, &ran)))
		}
		var stops []<-chan error
		for _, host := range w.hosts {
			stops = append(stops, start(func() error { return host.Stop(t.Context()) }))
		}
		for _, stopped := range stops {
			check(t, <-stopped)
		}
		wantEqual(t, "calls run", ran.Load(), 60)
	})
}

// A grain's calls are taken for longest, so it must hear when that ends.
func TestOneWayCallToAStoppingHostRunsOrIsRefused(t *testing.T) {
	for _, from := range []string{"its own silo", "another silo"} {
		t.Run(from, func(t *testing.T) {
			local.run(t, setUp{}, func(t *testing.T, w *world) {
				var sent, ran atomic.Int64
				home := w.hosts[0]
				if from == "another silo" {
					home = w.Add(w.grains(setUp{})[1])
					synctest.Wait()
				}
				slow := w.slowly(150*time.Millisecond, &ran)
				sender := start(func() error {
					return GetWorker(home, "w").Do(granary.PlaceOn(t.Context(), home.ID()), w.s(func(ctx context.Context, p *puppet) error {
						for {
							if err := p.other("p").Tell(ctx, slow); err != nil {
								return w.note(strconv.FormatBool(errors.Is(err, granary.ErrNotRun) && errors.Is(err, granary.ErrStopped)))
							}
							sent.Add(1)
							time.Sleep(100 * time.Millisecond)
						}
					}))
				})
				time.Sleep(time.Second)
				began := time.Now()
				check(t, w.hosts[0].Stop(t.Context()), <-sender)
				took(t, began, 0, 5*time.Second)
				w.wantEvents(t, "true")
				wantEqual(t, "calls run", ran.Load(), sent.Load())
			})
		})
	}
}

func TestOneWayCallsLeaveAStoppingGrainTimeToDeactivate(t *testing.T) {
	local.run(t, setUp{}, func(t *testing.T, w *world) {
		var ran atomic.Int64
		w.noteEnds()
		for range 20 {
			check(t, w.puppet("p").Tell(t.Context(), w.slowly(time.Second, &ran)))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		wantError(t, w.hosts[0].Stop(ctx), "12 one-way calls")
		wantEqual(t, "calls run", ran.Load(), 8)
		w.wantEvents(t, "p ended")
	})
}

func TestCrashOfAPeerIsLoggedOnce(t *testing.T) {
	way{hosts: 2, callerIsHost: true}.run(t, setUp{}, func(t *testing.T, w *world) {
		for i, host := range w.hosts { // a connection in each direction
			check(t, GetPuppet(host, strconv.Itoa(i)).Do(granary.PlaceOn(t.Context(), w.hosts[1-i].ID()), nothing))
		}
		w.Kill(w.hosts[1])
		time.Sleep(time.Minute)
		wantEqual(t, "warnings", strings.Count(w.log(), `msg="connection broke" silo=`+w.hosts[0].ID().String()), 1)
	})
}

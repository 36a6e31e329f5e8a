package reminders

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/reminder"
)

const (
	second = time.Second
	minute = time.Minute
)

func TestEachKindOfScheduleIsPunctual(t *testing.T) {
	for _, c := range []struct {
		schedule func(*world) schedule
		ticks    string
		left     int
	}{
		{func(w *world) schedule { return schedule{At: w.at(1500 * time.Millisecond)} }, "r@1.5s", 0},
		{func(w *world) schedule { return schedule{At: w.at(-time.Hour)} }, "r@0s", 0},
		{func(*world) schedule { return schedule{Every: second} }, "r@1s r@2s r@3s r@4s r@5s r@6s r@7s", 1},
		{func(w *world) schedule { return schedule{At: w.at(second), Every: 3 * second} }, "r@1s r@4s r@7s", 1},
		{func(w *world) schedule { return schedule{At: w.at(-9 * second), Every: 4 * second} }, "r@0s+2 r@3s r@7s", 1},
		{func(*world) schedule { return schedule{Cron: " */3  * * * * *\r\n"} }, "r@3s r@6s", 1},
		{func(*world) schedule { return schedule{Cron: "CRON_TZ=Asia/Kolkata 2 30 5 * * sat"} }, "r@2s", 1},
		{func(w *world) schedule { return schedule{At: w.at(4 * second), Cron: "*/2 * * * * *"} }, "r@4s r@6s", 1},
	} {
		// With five silos, the grain and its shard are seldom on the same one.
		run(t, 5, func(w *world) {
			w.set("a", "r", c.schedule(w))
			time.Sleep(7500 * time.Millisecond)
			w.want(c.ticks)
			w.wantStored(c.left)
		})
	}
}

func TestReplaceListAndCancel(t *testing.T) {
	run(t, 2, func(w *world) {
		w.set("a", "x", schedule{Every: second})
		w.set("a", "x", schedule{Every: 3 * second})
		w.set("a", "gone", schedule{Every: second})
		w.set("a", "b/\x00\xff", schedule{Cron: "@daily"})
		w.set("ax", "other grain", schedule{Every: time.Hour})
		w.do("a", cancelling("gone"))
		w.do("a", cancelling("never set"))
		time.Sleep(4 * second)
		w.want("x@3s")
		w.do("a", func(ctx context.Context, g *deaf) error {
			got, err := g.Reminders(ctx)
			if len(got) != 2 || got[0].Name != "b/\x00\xff" || !got[0].Due.Equal(w.at(24*time.Hour)) ||
				got[1].Schedule != (schedule{Every: 3 * second}) || !got[1].Due.Equal(w.at(6*second)) {
				w.t.Errorf("listed %v", got)
			}
			return err
		})
		w.wantStored(3)
	})
}

func TestChangesInsideATickStand(t *testing.T) {
	for _, failure := range []error{nil, errors.New("too late to matter")} {
		run(t, 2, func(w *world) {
			w.onTick = func(ctx context.Context, g *deaf, tick granary.Tick) (err error) {
				switch tick.Name {
				case "quits":
					err = errors.Join(g.count.Clear(ctx), g.CancelReminder(ctx, "quits"))
				case "snoozes":
					if err = g.SetReminder(ctx, "snoozes", schedule{At: w.at(5 * second)}); tick.Due.Equal(w.at(5 * second)) {
						return err
					}
				}
				return errors.Join(err, failure)
			}
			w.set("a", "quits", schedule{Every: second})
			w.set("a", "snoozes", schedule{At: w.at(2 * second)})
			time.Sleep(20 * second)
			w.want("quits@1s snoozes@2s snoozes@5s")
			w.wantStored(0)
		})
	}
}

func TestClearLeavesReminders(t *testing.T) {
	run(t, 1, func(w *world) {
		w.do("a", func(ctx context.Context, g *deaf) error {
			return errors.Join(g.count.Write(ctx), g.SetReminder(ctx, "r", schedule{At: w.at(second)}), g.count.Clear(ctx))
		})
		time.Sleep(2 * second)
		w.want("r@1s")
	})
}

func TestSettingOnEveryActivationDoesNotPostpone(t *testing.T) {
	run(t, 2, func(w *world) {
		w.onActivate = setting("r", schedule{Every: 10 * second})
		for range 8 {
			w.do("a", func(_ context.Context, g *deaf) error { g.Deactivate(); return nil })
			time.Sleep(3 * second)
		}
		w.want("r@10s r@20s")
	})
}

func TestRefusals(t *testing.T) {
	run(t, 1, func(w *world) {
		a := GetAlarm(w.Silo(0), "a")
		for text, s := range map[string]schedule{
			"is empty":             {},
			"Every is 999ms":       {Every: 999 * time.Millisecond},
			"Every is -1h":         {Every: -time.Hour, At: w.start},
			"both Every and Cron":  {Every: second, Cron: "@daily"},
			"the year 12000":       {At: w.start.AddDate(10000, 0, 0)},
			`Cron "* * *"`:         {Cron: "* * *"},
			"above maximum":        {Cron: "61 * * * *"},
			"never comes":          {Cron: "0 0 30 2 *"},
			`no time zone "Mars"`:  {Cron: "CRON_TZ=Mars @daily"},
			"differs from silo":    {Cron: "TZ=Local @daily"},
			`Cron "TZ=UTC TZ=UTC"`: {Cron: "TZ=UTC TZ=UTC"},
			`"," has a comma`:      {Cron: ", * * * * *"},
			`"9," has a comma`:     {Cron: "0 9, 17 * * *"},
			`step of "*/90"`:       {Cron: "\ufeff*/90 * * * *"},
			`step of "*/36"`:       {Cron: "0 0 */36 * * *"},
			`range "*-5"`:          {Cron: "0 9 * * *-5"},
			"use Schedule.Every":   {Cron: "@every 1s"},
			"the limit is 512":     {Cron: strings.Repeat("1,", 300) + "1 * * * *"},
		} {
			w.wantRefusal(w.refusal(a, setting("rent", s)), "reminder rent of Alarm/a", text)
		}
		hourly := schedule{Every: time.Hour}
		w.wantRefusal(w.refusal(a, setting("", hourly)), "the name is empty")
		w.wantRefusal(w.refusal(a, setting(strings.Repeat("n", 129), hourly)), "the limit is 128")
		w.wantRefusal(w.refusal(a, func(ctx context.Context, g *deaf) error {
			return granary.Await(ctx, func(ctx context.Context) error { return g.SetReminder(ctx, "r", hourly) })
		}), "turn")

		var early error
		for text, host := range map[string]granary.GrainType{
			"has no method OnReminder": w.others(unaware),
			"stateless worker":         w.others(hearing, granary.StatelessWorker(2)),
		} {
			s := w.Add(host)
			w.wantRefusal(w.refusal(GetOther(s, granary.Compound[int64]{}), setting("r", hourly)), "reminder r of Other/0+", text)
			w.Stop(s)
		}
		s := w.Add(w.others(func(d *deaf) Other {
			early = d.SetReminder(w.t.Context(), "r", hourly)
			return misspelt{d}
		}))
		w.wantRefusal(w.try(GetOther(s, granary.Compound[int64]{}), nil), "write OnReminder(ctx context.Context, tick granary.Tick) error")
		w.wantRefusal(early, "use OnActivate")
		w.wantStored(0)

		for n := range reminder.MaxPerGrain {
			w.set("a", fmt.Sprint(n), hourly)
		}
		w.wantRefusal(w.refusal(a, setting("more", hourly)), "200 reminders, which is the limit")
		w.set("a", "0", schedule{Every: minute})
	})
}

func TestLongestKeyAndName(t *testing.T) {
	run(t, 1, func(w *world) {
		key := granary.Compound[int64]{ID: -1 << 63, Ext: strings.Repeat("\xff", 1024)}
		name := strings.Repeat("\xff", 128)
		w.check(w.try(GetOther(w.Add(w.others(hearing)), key), setting(name, schedule{At: w.at(2 * second)})))
		time.Sleep(3 * second)
		w.want(name + "@2s")
	})
}

func TestFailedTickBacksOffAndKeepsItsDueTime(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return errors.New("out of paper") },
		"panic": func() error { panic("out of paper") },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, 2, func(w *world) {
				w.onTick = func(context.Context, *deaf, granary.Tick) error {
					if len(w.ticks()) <= 5 {
						return fail()
					}
					return nil
				}
				w.set("a", "r", schedule{Every: minute})
				time.Sleep(minute + 10*second)
				if r := w.list(reminder.Scope{})[0]; r.Failures != 4 || !strings.Contains(r.LastError, "out of paper") || !r.RetryAt.After(time.Now()) {
					w.t.Errorf("listed as %+v", r)
				}
				time.Sleep(51 * second)
				ticks := w.ticks()
				if len(ticks) != 7 || !ticks[6].at.Equal(w.at(2*minute)) || w.list(reminder.Scope{})[0].Failures != 0 {
					w.t.Fatalf("got %v", ticks)
				}
				for n, tick := range ticks[1:6] {
					if pause := tick.at.Sub(ticks[n].at); pause < second<<n*3/4 || pause > second<<n+second/10 || !tick.Due.Equal(w.at(minute)) {
						w.t.Errorf("retry %d came after %v, for %v", n+1, pause, tick.Due)
					}
				}
			})
		})
	}
}

func TestHangingTicksDelayNoOther(t *testing.T) {
	run(t, 1, func(w *world) {
		w.onTick = func(ctx context.Context, _ *deaf, tick granary.Tick) error {
			if tick.Name == "hangs" {
				return granary.Sleep(ctx, time.Hour)
			}
			return nil
		}
		w.setMany(500, setting("hangs", schedule{At: w.at(second)}))
		w.set("a", "punctual", schedule{At: w.at(3 * second)})
		time.Sleep(3*second + second/10)
		if ticks := w.ticks(); len(ticks) != 501 || ticks[500].Name != "punctual" {
			w.t.Fatalf("%d ticks", len(ticks))
		}
	})
}

func TestTickThatOutlastsItsDeadlineStillCounts(t *testing.T) {
	run(t, 2, func(w *world) {
		w.onTick = func(ctx context.Context, _ *deaf, _ granary.Tick) error {
			_ = granary.Await(ctx, func(context.Context) error { time.Sleep(45 * second); return nil })
			return nil
		}
		w.set("a", "r", schedule{At: w.at(second)})
		time.Sleep(2 * minute)
		w.want("r@1s")
		w.wantStored(0)
	}, granary.Reentrant())
}

func TestTicksAreHiddenFromMayInterleave(t *testing.T) {
	run(t, 1, func(w *world) {
		w.set("a", "r", schedule{At: w.at(second)})
		time.Sleep(2 * second)
		w.want("r@1s")
	}, granary.MayInterleave(func(c granary.Call) bool {
		if c.Method != "Do" {
			t.Errorf("asked about %s", c.Method)
		}
		return false
	}))
}

func TestOutageOfEverySilo(t *testing.T) {
	run(t, 3, func(w *world) {
		w.set("a", "r", schedule{Every: 10 * minute})
		for n := range 3 {
			w.Stop(w.Silo(n))
		}
		w.Advance(65*minute - time.Since(w.start))
		w.Add()
		time.Sleep(6 * minute)
		w.want("r@1h5m0s+5 r@1h10m0s")
	})
}

func TestCrashInMidTickRepeatsIt(t *testing.T) {
	run(t, 3, func(w *world) {
		w.onTick = func(ctx context.Context, _ *deaf, _ granary.Tick) error { return granary.Sleep(ctx, 2*second) }
		w.set("a", "r", schedule{At: w.at(second)})
		time.Sleep(2 * second)
		for n := range 3 {
			w.Kill(w.Silo(n))
		}
		w.Add()
		time.Sleep(minute)
		if ticks := w.ticks(); len(ticks) != 2 || ticks[0].Tick != ticks[1].Tick {
			w.t.Fatalf("got %v", ticks)
		}
		w.wantStored(0)
	})
}

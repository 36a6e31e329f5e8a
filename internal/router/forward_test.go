package router

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/gopool"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/scheduler"
)

func TestForwardsAreBounded(t *testing.T) {
	// Under the limit, the call goes on until its deadline, since the silo is between lives.
	for forwards, cause := range map[int]string{maxForwards - 1: "rejoining", maxForwards: "which is the limit"} {
		var log strings.Builder
		r := New(Config{Pool: new(gopool.Pool), Logger: slog.New(slog.NewTextHandler(&log, nil))})
		s := scheduler.New(scheduler.Config{Limits: scheduler.Limits{GrainCalls: 1, GrainBytes: 1 << 10, SiloCalls: 1, SiloBytes: 1 << 10}})
		l := &Life{Parts: Parts{Scheduler: s}, router: r, cache: directory.NewCache()}
		l.Begin()
		l.End()
		m := NewMethod[any, struct{}, struct{}](NewType("T", ident.StringKey), "M", Traits{OneWay: true}, nil)
		body := appendHeader(nil, m.fullName, "key", 0, nil)
		stamp(body, 0, forwards, placed)

		in := &inbound{life: l, link: link{Context: context.Background()}, served: served{method: m}, oneWay: true}
		in.forward(body, ident.SiloID{})
		r.Pool.Close(t.Context())
		if r.Dropped() != 1 || !strings.Contains(log.String(), cause) {
			t.Errorf("after %d forwards, %d calls were dropped: %s", forwards, r.Dropped(), &log)
		}
	}
}

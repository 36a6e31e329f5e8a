package silo

import (
	"context"
	"errors"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/inspect"
)

// HealthType is the grain type that probes a silo. Operators are not shown it.
const HealthType = "granary/health"

func (l *life) newInspector() *inspect.Service {
	keys := map[string]ident.KeyKind{}
	for _, h := range l.silo.config.Hostings {
		keys[h.Name()] = h.Type.Key
	}
	delete(keys, HealthType)
	return inspect.New(inspect.Config{
		Catalog: l.catalog, Directory: l.directory, Members: l.members, Meter: l.silo.router.Meter(), Ask: l.asker(InspectService), Keys: keys,
		Started: time.Now(), Deadlocks: &l.deadlocks, Health: l.checks, Drain: l.drainOnRequest,
	})
}

// errJoining answers an operator who has seen the life in a view before it has begun.
var errJoining = errors.New("the silo is still joining its cluster")

func (l *life) checks(ctx context.Context) (checks []inspect.Check) {
	if l.silo.life.Load() != l {
		return []inspect.Check{{Name: "view", Reason: errJoining.Error()}}
	}
	for _, c := range l.silo.Health(ctx) {
		if errors.Is(c.Err, ctx.Err()) && c.Err != nil {
			c.Reason = "the probe has yet to finish"
		} else if c.Err != nil {
			c.Reason += ": " + c.Err.Error()
		}
		checks = append(checks, inspect.Check{Name: c.Name, OK: c.OK, Reason: c.Reason})
	}
	return checks
}

// drainOnRequest does not depend on the asker, whose leaving must not stop it halfway.
func (l *life) drainOnRequest() error {
	if l.silo.life.Load() != l {
		return errJoining
	}
	l.log.Info("an operator asked this silo to drain")
	return l.silo.Drain(l.alive)
}

package silo

import (
	"context"
	"time"

	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/transport"
)

// An Environment is the world around a silo, which a simulation replaces.
type Environment struct {
	Network transport.Network
	// Now is the grains' clock.
	Now     func() time.Time
	LockDir string
	// AlwaysEncode sends even local calls through the codec.
	AlwaysEncode bool
	// Started, if set, is given the silo.
	Started func(*Silo)
}

type environmentKey struct{}

// WithEnvironment returns a context under which [Start] uses env. It is how a
// simulation gets past the public Config, which has no place for it.
func WithEnvironment(ctx context.Context, env Environment) context.Context {
	return context.WithValue(ctx, environmentKey{}, env)
}

func environmentOf(ctx context.Context) Environment {
	if env, ok := ctx.Value(environmentKey{}).(Environment); ok {
		return env
	}
	return Environment{Network: transport.TCP, Now: time.Now, LockDir: membership.DefaultLockDir()}
}

// Package oldbuild is the earlier of two builds of one grain, for tests of upgrades.
package oldbuild

import (
	"context"

	"github.com/granary/granary"
)

//go:generate go tool granarygen

// A Profile has a name.
//
//granary:grain
type Profile interface {
	Rename(ctx context.Context, name string) (string, error)
}

type profile struct {
	details *granary.State[struct{ Name string }]
}

// New is the constructor.
func New(g *granary.Grain, _ string) Profile {
	return profile{granary.NewState[struct{ Name string }](g, "details")}
}

func (p profile) Rename(ctx context.Context, name string) (string, error) {
	p.details.Value.Name = name
	return name, p.details.Write(ctx)
}

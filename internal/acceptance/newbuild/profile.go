// Package newbuild is the later of two builds of one grain, for tests of upgrades.
package newbuild

import (
	"cmp"
	"context"

	"github.com/granary/granary"
)

//go:generate go tool granarygen

// Details have gained a field, before the old one.
type Details struct{ Email, Name string }

// A Profile has gained a parameter, a result and a method.
//
//granary:grain
type Profile interface {
	Rename(ctx context.Context, name, email string) (newName, newEmail string, err error)
	Details(ctx context.Context) (Details, error)
}

type profile struct{ details *granary.State[Details] }

// New is the constructor.
func New(g *granary.Grain, _ string) Profile {
	return profile{granary.NewState[Details](g, "details")}
}

func (p profile) Rename(ctx context.Context, name, email string) (string, string, error) {
	p.details.Value = Details{Name: name, Email: cmp.Or(email, p.details.Value.Email)}
	return name, p.details.Value.Email, p.details.Write(ctx)
}

func (p profile) Details(context.Context) (Details, error) { return p.details.Value, nil }

// Package granary is a virtual-actor runtime.
//
// A grain is an object with a type and a key that always exists: you never
// create one, you call it. A silo is a process that hosts grains, and silos that
// share a store form a cluster. The cluster activates a grain on its first call,
// keeps it to one activation that runs one turn at a time, and deactivates it
// when it is idle.
//
// Declare a grain as an interface, and run go generate:
//
//	//go:generate go tool granarygen
//
//	//granary:grain
//	type Account interface {
//		Deposit(ctx context.Context, cents int64) (int64, error)
//	}
//
// That gives you HostAccount, for [Config.Grains], and GetAccount, which returns
// a reference that implements the interface:
//
//	silo, err := granary.Start(ctx, granary.Config{
//		Store:  db,
//		Grains: []granary.GrainType{HostAccount(NewAccount)},
//	})
//	balance, err := GetAccount(silo, "ada").Deposit(ctx, 500)
//
// A grain keeps what must last in a [State]. A failed call says whether it is
// safe to repeat: see [ErrNotRun]. Package granarytest runs a whole cluster
// inside a test, in virtual time.
package granary

package granary_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary"
	"github.com/granary/granary/store/memory"
)

//go:generate go tool granarygen

//granary:grain
type Account interface {
	Deposit(ctx context.Context, cents int64) (int64, error)
}

type account struct{ cents *granary.State[int64] }

func NewAccount(g *granary.Grain, _ string) Account {
	return &account{cents: granary.NewState[int64](g, "cents")}
}

func (a *account) Deposit(ctx context.Context, cents int64) (int64, error) {
	a.cents.Value += cents
	return a.cents.Value, a.cents.Write(ctx)
}

// A grain outlives the silo that it was first called on.
func Example() {
	ctx := context.Background()
	config := granary.Config{Store: memory.New(), Grains: []granary.GrainType{HostAccount(NewAccount)}}
	for range 2 {
		silo, err := granary.Start(ctx, config)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(GetAccount(silo, "ada@example.com").Deposit(ctx, 500))
		if err := silo.Stop(ctx); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// 500 <nil>
	// 1000 <nil>
}

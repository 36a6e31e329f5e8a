// Bank is the README's first grain, as a user's own program. Each run deposits 500 cents and prints the balance.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/granary/granary"
	"github.com/granary/granary/store/sqlite"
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

func main() {
	ctx := context.Background()
	db, err := sqlite.Open(ctx, "bank.db")
	if err != nil {
		log.Fatal(err)
	}
	config := granary.Config{Store: db, Grains: []granary.GrainType{HostAccount(NewAccount)}}
	err = granary.Run(ctx, config, func(ctx context.Context, silo *granary.Silo) error {
		balance, err := GetAccount(silo, "ada@example.com").Deposit(ctx, 500)
		fmt.Println(balance)
		return err
	})
	if err = errors.Join(err, db.Close()); err != nil {
		log.Fatal(err)
	}
}

package granary_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/granary/granary"
	"github.com/granary/granary/store/memory"
)

//granary:grain
type Shelf interface {
	Add(ctx context.Context, items int) error
	//granary:readonly
	Count(ctx context.Context) (int, error)
}

var ErrSoldOut = errors.New("sold out")

type Stock struct{ Items int }

type shelf struct{ stock *granary.State[Stock] }

func NewShelf(g *granary.Grain, _ string) Shelf {
	return &shelf{stock: granary.NewState[Stock](g, "stock")}
}

func (s *shelf) Add(ctx context.Context, items int) error {
	return s.stock.Update(ctx, func(stock *Stock) error {
		if stock.Items += items; stock.Items < 0 {
			return ErrSoldOut
		}
		return nil
	})
}

func (s *shelf) Count(context.Context) (int, error) { return s.stock.Value.Items, nil }

// startExample starts a silo, and returns it with the function that stops it.
func startExample(config granary.Config) (*granary.Silo, func()) {
	silo, err := granary.Start(context.Background(), config)
	if err != nil {
		log.Fatal(err)
	}
	return silo, func() {
		if err := silo.Stop(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
}

// Shelf.Add changes its state in Update, so a change that it refuses is undone.
func ExampleState_Update() {
	ctx := context.Background()
	silo, stop := startExample(granary.Config{Store: memory.New(), Grains: []granary.GrainType{HostShelf(NewShelf)}})
	defer stop()

	tea := GetShelf(silo, "tea")
	fmt.Println(tea.Add(ctx, 3))
	fmt.Println(errors.Is(tea.Add(ctx, -5), ErrSoldOut))
	fmt.Println(tea.Count(ctx))
	// Output:
	// <nil>
	// true
	// 3 <nil>
}

func ExampleConnect() {
	ctx, db := context.Background(), memory.New()
	_, stop := startExample(granary.Config{Store: db, Grains: []granary.GrainType{HostAccount(NewAccount)}})
	defer stop()

	client, err := granary.Connect(ctx, granary.Config{Store: db})
	if err != nil {
		panic(err)
	}
	defer client.Close()
	fmt.Println(GetAccount(client, "ada").Deposit(ctx, 500))
	// Output: 500 <nil>
}

func ExampleRun() {
	config := granary.Config{Store: memory.New(), Grains: []granary.GrainType{HostAccount(NewAccount)}}
	err := granary.Run(context.Background(), config, func(ctx context.Context, silo *granary.Silo) error {
		balance, err := GetAccount(silo, "ada").Deposit(ctx, 500)
		fmt.Println("balance:", balance)
		return err // a server would go on until ctx ends
	})
	fmt.Println("stopped:", err)
	// Output:
	// balance: 500
	// stopped: <nil>
}

func ExampleNewIndex() {
	ctx := context.Background()
	byItems := granary.NewIndex[ShelfRef]("stock", "items", func(s *Stock) int { return s.Items })
	silo, stop := startExample(granary.Config{Store: memory.New(), Grains: []granary.GrainType{HostShelf(NewShelf, byItems)}})
	defer stop()
	for product, items := range map[string]int{"tea": 7, "rice": 40, "salt": 2} {
		if err := GetShelf(silo, product).Add(ctx, items); err != nil {
			panic(err)
		}
	}

	low, err := byItems.Before(ctx, silo, 10, "", 50)
	fmt.Println(low.Content, err)
	// Output: [Shelf/salt Shelf/tea] <nil>
}

func ExampleDelete() {
	ctx := context.Background()
	silo, stop := startExample(granary.Config{Store: memory.New(), Grains: []granary.GrainType{HostShelf(NewShelf)}})
	defer stop()
	tea := GetShelf(silo, "tea")
	if err := tea.Add(ctx, 3); err != nil {
		panic(err)
	}

	fmt.Println(granary.Delete(ctx, silo, tea.ID()))
	fmt.Println(tea.Count(ctx))
	// Output:
	// true <nil>
	// 0 <nil>
}

func ExampleFilter() {
	audit := func(ctx context.Context, call granary.Call, next func(context.Context) error) error {
		cents, _ := granary.Arg[int64](call, "cents")
		fmt.Println(granary.Metadata(ctx, "user"), "calls", call.Grain, call.Method, cents)
		return next(ctx)
	}
	silo, stop := startExample(granary.Config{
		Store: memory.New(), Grains: []granary.GrainType{HostAccount(NewAccount)}, Incoming: []granary.Filter{audit},
	})
	defer stop()

	ctx := granary.WithMetadata(context.Background(), "user", "bob")
	fmt.Println(GetAccount(silo, "ada").Deposit(ctx, 500))
	// Output:
	// bob calls Account/ada Deposit 500
	// 500 <nil>
}

func ExampleAll() {
	silo, stop := startExample(granary.Config{Store: memory.New(), Grains: []granary.GrainType{HostAccount(NewAccount)}})
	defer stop()

	var ada, bob int64
	err := granary.All(context.Background(),
		func(ctx context.Context) (err error) { ada, err = GetAccount(silo, "ada").Deposit(ctx, 1); return err },
		func(ctx context.Context) (err error) { bob, err = GetAccount(silo, "bob").Deposit(ctx, 2); return err },
	)
	fmt.Println(ada, bob, err)
	// Output: 1 2 <nil>
}

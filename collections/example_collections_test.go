package collections_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/store/memory"
)

// withSilo runs an example beside a silo that hosts collections.
func withSilo(example func(context.Context, *granary.Silo) error) {
	config := granary.Config{Store: memory.New(), Grains: collections.Grains()}
	if err := granary.Run(context.Background(), config, example); err != nil {
		log.Fatal(err)
	}
}

func ExampleDirectory() {
	withSilo(func(ctx context.Context, silo *granary.Silo) error {
		team := collections.NewDirectory[string](silo, "team")
		fmt.Println(team.AddAll(ctx, "ada", "bob", "cy"))
		fmt.Println(team.Contains(ctx, "bob"))

		for cursor := ""; ; {
			page, err := team.Keys(ctx, cursor, 2)
			if err != nil {
				return err
			}
			fmt.Println(page.Content)
			if cursor = page.Next; cursor == "" {
				return nil
			}
		}
	})
	// Output:
	// 3 <nil>
	// true <nil>
	// [cy bob]
	// [ada]
}

func ExampleCollection() {
	type Message struct{ From, Text string }
	withSilo(func(ctx context.Context, silo *granary.Silo) error {
		chat := collections.NewCollection[Message](silo, "chat")
		fmt.Println(chat.AddAll(ctx, Message{"ada", "Tea?"}, Message{"bob", "Please."}))

		for message, err := range chat.All(ctx, collections.Earliest) {
			if err != nil {
				return err
			}
			fmt.Printf("%s: %s\n", message.From, message.Text)
		}
		return nil
	})
	// Output:
	// [1 2] <nil>
	// ada: Tea?
	// bob: Please.
}

func ExampleBloomFilter() {
	withSilo(func(ctx context.Context, silo *granary.Silo) error {
		seen := collections.NewBloomFilter[int64](silo, "seen")
		if err := seen.Add(ctx, 123456); err != nil {
			return err
		}
		fmt.Println(seen.MayContain(ctx, 123456))
		fmt.Println(seen.MayContain(ctx, 7))
		return nil
	})
	// Output:
	// true <nil>
	// false <nil>
}

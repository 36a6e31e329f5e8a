package granary_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/store/memory"
)

//granary:grain
type Alarm interface {
	Set(ctx context.Context, name string, at time.Time) error
}

type alarm struct {
	grain *granary.Grain
	rang  chan<- string
}

func (a *alarm) Set(ctx context.Context, name string, at time.Time) error {
	return a.grain.SetReminder(ctx, name, granary.Schedule{At: at})
}

func (a *alarm) OnReminder(_ context.Context, tick granary.Tick) error {
	a.rang <- tick.Name
	return nil
}

func ExampleGrain_SetReminder() {
	ctx, rang := context.Background(), make(chan string, 1)
	newAlarm := func(g *granary.Grain, _ string) Alarm { return &alarm{grain: g, rang: rang} }
	silo, err := granary.Start(ctx, granary.Config{Store: memory.New(), Grains: []granary.GrainType{HostAlarm(newAlarm)}})
	if err != nil {
		log.Fatal(err)
	}

	if err := GetAlarm(silo, "kitchen").Set(ctx, "tea is ready", time.Now().Add(10*time.Millisecond)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-rang)

	if err := silo.Stop(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: tea is ready
}

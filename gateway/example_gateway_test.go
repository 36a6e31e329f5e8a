package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/granary/granary"
	"github.com/granary/granary/gateway"
	"github.com/granary/granary/store/memory"
)

//go:generate go tool granarygen

//granary:grain
type Greeter interface {
	Greet(ctx context.Context, name string) (string, error)
}

type greeter struct{ greeting string }

func NewGreeter(_ *granary.Grain, key string) Greeter { return greeter{greeting: key} }

func (g greeter) Greet(_ context.Context, name string) (string, error) {
	return g.greeting + ", " + name, nil
}

func ExampleNew() {
	config := granary.Config{Store: memory.New(), Grains: []granary.GrainType{HostGreeter(NewGreeter)}}
	err := granary.Run(context.Background(), config, func(_ context.Context, silo *granary.Silo) error {
		const token = "take-this-from-the-environment"
		api, err := gateway.New(silo, gateway.Config{
			Grains:    []gateway.Exposed{gateway.Expose[Greeter]()},
			Authorize: gateway.BearerToken(token),
		})
		if err != nil {
			return err
		}

		// A program would give api to granary.ListenAndServe.
		request := httptest.NewRequest(http.MethodPost, "/Greeter/Hello/Greet", strings.NewReader(`{"name": "Ada"}`))
		request.Header.Set("Authorization", "Bearer "+token)
		response := httptest.NewRecorder()
		api.ServeHTTP(response, request)
		fmt.Println(response.Code, response.Body)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 200 "Hello, Ada"
}

package scheduler

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/fault"
	"github.com/granary/granary/internal/gopool"
)

type endlessLease struct{ Lease }

func (endlessLease) Holds(time.Time) bool { return true }

// A starvedCall gets no core until the test starts it.
type starvedCall struct {
	Request
	refusal error
}

func (*starvedCall) Run()                 {}
func (c *starvedCall) Reject(cause error) { c.refusal = cause }

func TestCallsThatWaitForACoreAreCharged(t *testing.T) {
	for name, firstPhase := range map[string]phase{"admitted at once": serving, "admitted from the line": opening} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				const size, fit = 1 << 20, 4
				s := New(Config{Lease: endlessLease{}, Pool: new(gopool.Pool), Limits: Limits{GrainCalls: 9, SiloCalls: 9, SiloBytes: fit * size}})
				defer s.Pool.Close(t.Context())
				callNewGrain := func() *starvedCall {
					g, c := &Gate{Rules: s.NewRules(nil, 1)}, new(starvedCall)
					g.seats = &Seat{gate: g, phase: firstPhase}
					c.Init(context.Background(), new("Do"), Exclusive, never, 0)
					g.Submit(&c.Request, s.Now(), size, c)
					g.seats.Serve(func() bool { return true })
					return c
				}
				for range 2 { // starting gives the room back
					var admitted []*starvedCall
					for range fit {
						admitted = append(admitted, callNewGrain())
					}
					if err := callNewGrain().refusal; !errors.Is(err, fault.ErrOverloaded) || !strings.Contains(err.Error(), "Limits.SiloBytes") {
						t.Fatalf("a call past the limit: %v", err)
					}
					for _, c := range admitted {
						if c.refusal != nil || c.Start() != nil {
							t.Fatalf("a call within the limit did not start: %v", c.refusal)
						}
					}
				}
			})
		})
	}
}

package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/granary/granary/internal/inspect"
)

// DefaultOlderThan is how long a request must be open to be listed as stuck.
const DefaultOlderThan = 2 * time.Second

// Stuck lists the requests that have been open for long, and recent deadlocks.
func (a *API) Stuck(ctx context.Context, q StuckQuery) (Stuck, error) {
	if q.OlderThan < 0 {
		return Stuck{}, invalid("a request cannot have been open for %v", q.OlderThan)
	}
	view, _, err := a.view(ctx)
	if err != nil {
		return Stuck{}, err
	}
	query := inspect.StuckQuery{OlderThan: cmp.Or(q.OlderThan, DefaultOlderThan), Stacks: q.Stacks}
	answers, unanswered, err := askAll(ctx, a, hosts(view, ""), inspect.AskStuck, same(query), walkTimeout)
	if err != nil {
		return Stuck{}, err
	}
	stuck := Stuck{Requests: []StuckRequest{}, Deadlocks: []Deadlock{}, Unanswered: unanswered}
	for _, s := range answers {
		stuck.Total += s.answer.Total
		for _, r := range s.answer.Requests {
			stuck.Requests = append(stuck.Requests, StuckRequest{r.Grain.Type, Key(r.Grain.Key), s.silo, r.Queue, openRequest(r)})
		}
		for _, d := range slices.Backward(s.answer.Deadlocks) {
			stuck.Deadlocks = append(stuck.Deadlocks, Deadlock{d.At.UTC(), s.silo, d.Cycle})
		}
	}
	slices.SortStableFunc(stuck.Requests, func(a, b StuckRequest) int { return cmp.Compare(b.Age, a.Age) })
	slices.SortStableFunc(stuck.Deadlocks, func(a, b Deadlock) int { return b.At.Compare(a.At) })
	stuck.Requests = stuck.Requests[:min(len(stuck.Requests), inspect.RequestsShown)]
	stuck.Deadlocks = stuck.Deadlocks[:min(len(stuck.Deadlocks), inspect.DeadlocksKept)]
	return stuck, nil
}

func openRequest(r inspect.Request) OpenRequest {
	return OpenRequest{Method: r.Method, Age: seconds(r.Age), Overdue: r.Overdue, Running: r.Running, Stack: r.Stack}
}

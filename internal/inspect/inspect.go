// Package inspect is the service through which operators look into a running silo
// and act on it. It does no work until it is asked.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/directory"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/meter"
)

// An Asker reaches the [Service.Serve] of a silo.
type Asker func(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error)

// Config is what a Service needs from one life of its silo.
type Config struct {
	Catalog   *catalog.Catalog
	Directory *directory.Directory
	Members   *membership.Node
	Meter     *meter.Meter
	Ask       Asker
	// Keys has the kind of key of each hosted type that operators are shown.
	Keys      map[string]ident.KeyKind
	Started   time.Time
	Deadlocks *Deadlocks
	Health    func(context.Context) []Check
	// Drain returns when the drain is over, whether or not anyone still waits.
	Drain func() error
}

// A Service answers for one life of a silo.
type Service struct {
	Config
	// tables are those of the types in Keys, sorted by name.
	tables []*catalog.Table
	busy   busyGrains
	// auditing admits one audit at a time.
	auditing turn
}

// New returns a Service, which needs no closing.
func New(config Config) *Service {
	s := &Service{Config: config, busy: busyGrains{turn: newTurn()}, auditing: newTurn()}
	for _, name := range slices.Sorted(maps.Keys(s.Keys)) {
		s.tables = append(s.tables, s.Catalog.Table(name))
	}
	return s
}

// A Question is something to ask of a silo, with arguments Q and the answer A. It
// travels as its number, which silos of different builds share, and its arguments.
type Question[Q, A any] byte

// The questions.
const (
	AskVitals     Question[struct{}, Vitals]         = 1
	AskMeter      Question[struct{}, meter.Snapshot] = 2
	AskStuck      Question[StuckQuery, Stuck]        = 3
	AskGrains     Question[PageQuery, []Grain]       = 4
	AskGrain      Question[GrainQuery, *Grain]       = 5
	AskDeactivate Question[Deactivation, Ending]     = 6
	AskMigrate    Question[Migration, Ending]        = 7
	AskDrain      Question[struct{}, struct{}]       = 8
	AskAudit      Question[struct{}, Report]         = 9
	askClaimed    Question[[]ident.GrainID, []bool]  = 10
	// AskPresence is answered at once, to show that a long question is worth asking.
	AskPresence Question[struct{}, struct{}] = 11
)

// Serve answers a question.
func (s *Service) Serve(ctx context.Context, _ ident.SiloID, body []byte) ([]byte, error) {
	if len(body) == 0 {
		return nil, errors.New("the question is empty")
	}
	switch number, args := body[0], body[1:]; number {
	case byte(AskVitals):
		return AskVitals.answer(ctx, args, s.vitals)
	case byte(AskMeter):
		return AskMeter.answer(ctx, args, s.readMeter)
	case byte(AskStuck):
		return AskStuck.answer(ctx, args, s.stuck)
	case byte(AskGrains):
		return AskGrains.answer(ctx, args, s.page)
	case byte(AskGrain):
		return AskGrain.answer(ctx, args, s.grain)
	case byte(AskDeactivate):
		return AskDeactivate.answer(ctx, args, s.deactivate)
	case byte(AskMigrate):
		return AskMigrate.answer(ctx, args, s.migrate)
	case byte(AskDrain):
		return AskDrain.answer(ctx, args, func(_ context.Context, none struct{}) (struct{}, error) { return none, s.Drain() })
	case byte(AskAudit):
		return AskAudit.answer(ctx, args, func(ctx context.Context, _ struct{}) (Report, error) { return s.Audit(ctx) })
	case byte(askClaimed):
		return askClaimed.answer(ctx, args, s.claimed)
	case byte(AskPresence):
		return AskPresence.answer(ctx, args, func(_ context.Context, none struct{}) (struct{}, error) { return none, nil })
	default:
		return nil, fmt.Errorf("this silo's build does not know question %d", number)
	}
}

// A RefusalError is a silo's own account of why it has no answer.
type RefusalError struct {
	Reason string
	// Invalid says that the fault is the asker's.
	Invalid bool
}

func (e *RefusalError) Error() string { return e.Reason }

func invalid(format string, args ...any) error {
	return &RefusalError{Reason: fmt.Sprintf(format, args...), Invalid: true}
}

type reply[A any] struct {
	Answer  A
	Refusal *RefusalError
}

// Of puts the question to a silo.
func (q Question[Q, A]) Of(ctx context.Context, ask Asker, silo ident.SiloID, args Q) (answer A, err error) {
	body, err := codec.Marshal(args)
	if err != nil {
		return answer, err
	}
	if body, err = ask(ctx, silo, append([]byte{byte(q)}, body...)); err != nil {
		return answer, err
	}
	r, err := codec.Unmarshal[reply[A]](body)
	if err == nil && r.Refusal != nil {
		err = r.Refusal
	}
	return r.Answer, err
}

func (Question[Q, A]) answer(ctx context.Context, body []byte, serve func(context.Context, Q) (A, error)) ([]byte, error) {
	args, err := codec.Unmarshal[Q](body)
	if err != nil {
		return nil, err
	}
	var r reply[A]
	if r.Answer, err = serve(ctx, args); err != nil && !errors.As(err, &r.Refusal) {
		r.Refusal = &RefusalError{Reason: err.Error()}
	}
	return codec.Marshal(r)
}

// A turn is a lock whose wait can be given up.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }

package indexes

import (
	"context"
	"time"

	"github.com/granary/granary"
)

type (
	Label string
	Stamp time.Time
)

type Data struct {
	Text  string
	Int   int64
	Uint  uint64
	Float float64
	Flag  bool
	At    time.Time
	Tags  []string
	Email string
}

//granary:grain
type Item interface {
	// Set uses Update, and Force uses Write.
	Set(ctx context.Context, d Data) error
	Force(ctx context.Context, d Data) error
	Clear(ctx context.Context) error
	Note(ctx context.Context, text string) error
	Get(ctx context.Context) (d Data, calls int, err error)
	// Find queries from inside the grain.
	Find(ctx context.Context) error
}

//granary:grain
type Other interface {
	Ping(ctx context.Context) error
}

type item struct {
	g     *granary.Grain
	data  *granary.State[Data]
	note  *granary.State[string]
	calls int
}

func NewItem(g *granary.Grain, _ string) Item {
	return &item{g: g, data: granary.NewState[Data](g, "data"), note: granary.NewState[string](g, "note")}
}

func (i *item) Set(ctx context.Context, d Data) error {
	i.calls++
	return i.data.Update(ctx, func(v *Data) error { *v = d; return nil })
}

func (i *item) Force(ctx context.Context, d Data) error {
	i.data.Value = d
	return i.data.Write(ctx)
}

func (i *item) Clear(ctx context.Context) error { return i.data.Clear(ctx) }

func (i *item) Note(ctx context.Context, text string) error {
	i.note.Value = text
	return i.note.Write(ctx)
}

func (i *item) Get(context.Context) (Data, int, error) { return i.data.Value, i.calls, nil }

func (i *item) Find(ctx context.Context) error {
	_, err := byFlag.List(ctx, i.g, "", 1)
	return err
}

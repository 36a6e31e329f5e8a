package cli

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
)

//granary:grain
type Parcel interface {
	Put(ctx context.Context, label Label) error
	Get(ctx context.Context) (Label, error)
	Remind(ctx context.Context, name string, schedule granary.Schedule) error
}

//granary:grain key=int64
type Meter interface {
	Add(ctx context.Context, n int64) (int64, error)
}

type Label struct {
	City  string
	Grams int64
	Due   time.Time
	Tags  []string
}

var (
	byCity  = granary.NewIndex[ParcelRef]("label", "city", func(l *Label) string { return l.City })
	byGrams = granary.NewIndex[ParcelRef]("label", "grams", func(l *Label) int64 { return l.Grams }, granary.Unique())
	byDue   = granary.NewIndex[ParcelRef]("label", "due", func(l *Label) time.Time { return l.Due })
	byTag   = granary.NewMultiIndex[ParcelRef]("label", "tag", func(l *Label) []string { return l.Tags })
)

type parcel struct {
	g     *granary.Grain
	label *granary.State[Label]
	ticks *granary.State[[]string]
}

func newParcel(g *granary.Grain, _ string) Parcel {
	return &parcel{g, granary.NewState[Label](g, "label"), granary.NewState[[]string](g, "ticks")}
}

func (p *parcel) Put(ctx context.Context, label Label) error {
	return p.label.Update(ctx, func(l *Label) error { *l = label; return nil })
}

func (p *parcel) Get(context.Context) (Label, error) { return p.label.Value, nil }

func (p *parcel) Remind(ctx context.Context, name string, schedule granary.Schedule) error {
	return p.g.SetReminder(ctx, name, schedule)
}

func (p *parcel) OnReminder(ctx context.Context, tick granary.Tick) error {
	p.ticks.Value = append(p.ticks.Value, tick.Name)
	return p.ticks.Write(ctx)
}

type meter struct{ total *granary.State[int64] }

func newMeter(g *granary.Grain, _ int64) Meter { return &meter{granary.NewState[int64](g, "total")} }

func (m *meter) Add(ctx context.Context, n int64) (int64, error) {
	m.total.Value += n
	return m.total.Value, m.total.Write(ctx)
}

func parcelGrains() []granary.GrainType {
	return append(collections.Grains(), HostParcel(newParcel, byCity, byGrams, byDue, byTag), HostMeter(newMeter))
}

// oddKeys are the keys that a shell, a URL or a terminal could change.
var oddKeys = []string{"", "..", "a b", "a+b", "a/b", "%2F", "#", "-x", `"q"`, "\x00\xff", "<b>x</b>", "\x1b[2J\u202e\n"}

func march(day int) time.Time { return time.Date(2026, 3, day, 0, 0, 0, 0, time.UTC) }

// labels are what [fill] stores.
func labels() map[string]Label {
	all := map[string]Label{
		"p1": {"Lisbon", 100, march(1), []string{"glass", "gift"}},
		"p2": {"Porto", -5, march(2), nil},
		"p3": {"Lisbon", math.MaxInt64, march(3), []string{"gift"}},
		"p4": {"\x1b]0;title\a\u009b\u202e\n<script>", 7, march(4), nil},
	}
	for i, key := range oddKeys {
		all[key] = Label{"Odd", int64(1000 + i), march(20), nil}
	}
	return all
}

const (
	bigKey    = 1<<53 + 1
	bloomKeys = 300
	// yearOfTicks is far enough off that no reminder of fill's comes due.
	yearOfTicks = 2200
)

func bloom(c granary.Caller) *collections.BloomFilter[int64] {
	return collections.NewBloomFilter[int64](c, "seen", collections.SegmentCapacity(bloomKeys/3))
}

// fill stores something of every kind.
func fill(ctx context.Context, c granary.Caller, must func(error)) {
	for key, label := range labels() {
		must(GetParcel(c, key).Put(ctx, label))
	}
	at := time.Date(yearOfTicks, 1, 1, 0, 0, 0, 0, time.UTC)
	must(GetParcel(c, "p1").Remind(ctx, "chase", granary.Schedule{At: at, Every: time.Hour}))
	must(GetParcel(c, "\x00\xff").Remind(ctx, "a\nb", granary.Schedule{At: at}))
	_, err := GetMeter(c, bigKey).Add(ctx, bigKey)
	must(err)
	_, err = collections.NewDirectory[string](c, "keys").AddAll(ctx, oddKeys...)
	must(err)
	_, err = collections.NewBigDirectory[int64](c, "numbers").AddAll(ctx, 3, -1)
	must(err)
	_, err = collections.NewCollection[string](c, "notes").AddAll(ctx, "first", "second")
	must(err)
	var keys []int64
	for key := range int64(bloomKeys) {
		keys = append(keys, key)
	}
	must(bloom(c).AddAll(ctx, keys...))
}

// verify reads back what fill stored, as a user's code would.
func verify(ctx context.Context, c granary.Caller, must func(error)) {
	same := func(what string, got, want any, err error) {
		if must(err); !reflect.DeepEqual(got, want) {
			must(fmt.Errorf("%s: got %#v, want %#v", what, got, want))
		}
	}
	for key, want := range labels() {
		got, err := GetParcel(c, key).Get(ctx)
		same("parcel "+key, got, want, err)
	}
	keysOf := func(page granary.Page[ParcelRef]) (keys []string) {
		for _, ref := range page.Content {
			keys = append(keys, ref.Key())
		}
		return keys
	}
	page, err := byCity.Equal(ctx, c, "Lisbon", "", 10)
	same("city", keysOf(page), []string{"p1", "p3"}, err)
	page, err = byGrams.Range(ctx, c, -10, 1000, "", 10)
	same("grams", keysOf(page), []string{"p2", "p4", "p1"}, err)
	page, err = byTag.Equal(ctx, c, "gift", "", 10)
	same("tag", keysOf(page), []string{"p1", "p3"}, err)
	same("a duplicate is refused", GetParcel(c, "twin").Put(ctx, Label{Grams: 100}) != nil, true, nil)

	keys, err := collections.NewDirectory[string](c, "keys").Keys(ctx, "", 100)
	slices.Reverse(keys.Content) // the latest comes first
	same("directory", keys.Content, oddKeys, err)
	has, err := collections.NewBigDirectory[int64](c, "numbers").Contains(ctx, -1)
	same("big directory", has, true, err)
	notes, err := collections.NewCollection[string](c, "notes").Page(ctx, collections.Latest, "", 10)
	same("collection's length", len(notes.Content), 2, err)
	same("collection", notes.Content[0].Value+notes.Content[1].Value, "secondfirst", nil)
	for key := range int64(bloomKeys) {
		has, err := bloom(c).MayContain(ctx, key)
		same("Bloom filter", has, true, err)
	}
	has, err = bloom(c).MayContain(ctx, -1)
	same("Bloom filter's stranger", has, false, err)
}

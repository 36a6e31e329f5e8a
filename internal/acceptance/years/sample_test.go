package years

import (
	"context"
	"math"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/directory"
	"github.com/granary/granary/store"
)

// This file says what the sample of format 1 holds. The stored names and values
// in it must not change.

const samplePath = "testdata/format1/store.db"

// A Record has a value of every kind that a payload can hold.
type Record struct {
	Name    string
	Rank    int64
	Tags    []string
	Flag    bool
	Most    uint64
	Small   float32
	Ratio   float64
	Complex complex128
	Bytes   []byte
	Array   [2]int8
	Empty   []int
	Nil     []int
	Map     map[int]string
	Pointer *string
	ToNil   **int
	UTC     time.Time
	Zoned   time.Time
	Binary  netip.Addr
	Text    *big.Int
	Precise *big.Float
	Ref     NamedRef
	Renamed string `granary:"Old"`
}

// A wider Record is what wrote the sample, so that its readers meet an unknown field.
type wider struct {
	Record
	Extra string
}

var (
	// Sample time is that of a synctest bubble.
	sampleStart = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	longTag     = strings.Repeat("long\x00", 400)
	sampleUUID  = granary.UUID{0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef, 15: 1}
	sampleNames = []string{"", "007", "7", "A", "a", "a/b", "nul\x00", "\xff\xfe"} // in byte order

	sampleSchedules = map[string]granary.Schedule{
		"cron":  {Cron: "CRON_TZ=Europe/Lisbon 30 9 * * *"},
		"every": {At: sampleStart.Add(24 * time.Hour), Every: 24 * time.Hour},
		"once":  {At: sampleStart.Add(48 * time.Hour)},
	}

	byRank = granary.NewIndex[NamedRef]("record", "rank", func(r *Record) int64 { return r.Rank })
	byName = granary.NewIndex[NamedRef]("record", "name", func(r *Record) string { return r.Name }, granary.Unique())
	byTags = granary.NewMultiIndex[NamedRef]("record", "tags", func(r *Record) []string { return r.Tags })
)

func sampleRecord(c granary.Caller, i int) Record {
	return Record{
		Name: "name " + sampleNames[i], Rank: int64(i - 3), Tags: []string{"all", longTag + sampleNames[i]},
		Flag: true, Most: math.MaxUint64, Small: 1.5, Ratio: -0.1, Complex: 1 + 2i, Bytes: []byte{0, 255}, Array: [2]int8{-128, 127},
		Empty: []int{}, Map: map[int]string{-1: "a", 2: "b"}, Pointer: new("p"), ToNil: new((*int)(nil)),
		UTC: time.Unix(1e9, 5).UTC(), Zoned: time.Unix(-1e10, 0).In(time.FixedZone("", 4321)),
		Binary: netip.MustParseAddr("2001:db8::1"), Text: new(big.Int).Lsh(big.NewInt(1), 100), Precise: big.NewFloat(0.25).SetPrec(99),
		Ref: GetNamed(c, "a/b"), Renamed: "renamed",
	}
}

//granary:grain
type Named interface {
	Put(ctx context.Context, r Record) error
	Get(ctx context.Context) (r Record, extra string, err error)
	Schedule(ctx context.Context) error
	Reminders(ctx context.Context) ([]granary.Reminder, []granary.Tick, error)
}

// named keeps either a Record or a wider one.
type named struct {
	g      *granary.Grain
	record *Record
	extra  *string
	write  func(context.Context) error
	ticks  []granary.Tick
}

func hostNamed() granary.GrainType {
	return HostNamed(func(g *granary.Grain, _ string) Named {
		s := granary.NewState[Record](g, "record")
		return &named{g: g, record: &s.Value, extra: new(""), write: s.Write}
	}, byRank, byName, byTags)
}

func hostWider() granary.GrainType {
	return HostNamed(func(g *granary.Grain, _ string) Named {
		s := granary.NewState[wider](g, "record")
		write := func(ctx context.Context) error { s.Value.Extra = "extra"; return s.Write(ctx) }
		return &named{g: g, record: &s.Value.Record, extra: &s.Value.Extra, write: write}
	},
		granary.NewIndex[NamedRef]("record", "rank", func(r *wider) int64 { return r.Rank }),
		granary.NewIndex[NamedRef]("record", "name", func(r *wider) string { return r.Name }, granary.Unique()),
		granary.NewMultiIndex[NamedRef]("record", "tags", func(r *wider) []string { return r.Tags }))
}

func (n *named) Put(ctx context.Context, r Record) error {
	*n.record = r
	return n.write(ctx)
}

func (n *named) Get(context.Context) (Record, string, error) { return *n.record, *n.extra, nil }

func (n *named) Schedule(ctx context.Context) error {
	for name, schedule := range sampleSchedules {
		if err := n.g.SetReminder(ctx, name, schedule); err != nil {
			return err
		}
	}
	return nil
}

func (n *named) Reminders(ctx context.Context) ([]granary.Reminder, []granary.Tick, error) {
	set, err := n.g.Reminders(ctx)
	return set, n.ticks, err
}

func (n *named) OnReminder(_ context.Context, tick granary.Tick) error {
	n.ticks = append(n.ticks, tick)
	return nil
}

// A Cell holds one text. Each other kind of key has a grain type of cells.
type Cell interface {
	Swap(ctx context.Context, text string) (string, error)
}

//granary:grain key=int64
type Numbered interface{ Cell }

//granary:grain key=granary.UUID
type Unique interface{ Cell }

//granary:grain key=granary.Compound[int64]
type NumberedPart interface{ Cell }

//granary:grain key=granary.Compound[granary.UUID]
type UniquePart interface{ Cell }

type cell struct{ text *granary.State[string] }

func newCell[G, K any](g *granary.Grain, _ K) G {
	return any(cell{granary.NewState[string](g, "text")}).(G)
}

func (c cell) Swap(ctx context.Context, text string) (old string, _ error) {
	old, c.text.Value = c.text.Value, text
	return old, c.text.Write(ctx)
}

func sampleCells(c granary.Caller) map[string]Cell {
	return map[string]Cell{
		"least":         GetNumbered(c, math.MinInt64),
		"seven":         GetNumbered(c, 7),
		"uuid":          GetUnique(c, sampleUUID),
		"numbered part": GetNumberedPart(c, granary.Compound[int64]{ID: -7, Ext: "a+b"}),
		"unique part":   GetUniquePart(c, granary.Compound[granary.UUID]{ID: sampleUUID, Ext: "\x00"}),
	}
}

func sampleGrains(s store.Store, more ...granary.GrainType) []granary.GrainType {
	return append(append(collections.Grains(), more...),
		HostNumbered(newCell[Numbered, int64], granary.Directory(directory.OnStore(s))),
		HostUnique(newCell[Unique, granary.UUID]),
		HostNumberedPart(newCell[NumberedPart, granary.Compound[int64]]),
		HostUniquePart(newCell[UniquePart, granary.Compound[granary.UUID]]))
}

// The Bloom filter has the keys below bloomKeys, which fill more than one segment.
const bloomKeys = 250

func sampleBloom(c granary.Caller) *collections.BloomFilter[int64] {
	return collections.NewBloomFilter[int64](c, "seen", collections.SegmentCapacity(100))
}

// copyStore copies the records that keep accepts, with their versions.
func copyStore(t *testing.T, to, from store.Store, keep func(key string) bool) {
	t.Helper()
	for _, table := range []func(store.Store) store.Table{store.Store.Data, store.Store.Control} {
		records, err := table(from).Scan(t.Context(), store.Range{Limit: math.MaxInt32, Bytes: math.MaxInt})
		must(t, err)
		var batch store.Batch
		for _, r := range records {
			if keep(r.Key) {
				batch = append(batch, store.Op{Kind: store.Put, Key: r.Key, If: store.Absent, Value: r.Value, Version: r.Version})
			}
		}
		if applied, err := store.Apply(t.Context(), table(to), batch...); !applied {
			t.Fatalf("copying %d records: %v", len(batch), err)
		}
	}
}

package codec_test

import (
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
)

type site string

func (site) Silo() ident.SiloID { return ident.SiloID{} }

const caller, callee = site("caller"), site("callee")

type accountRef struct{ ref ident.Ref }

func (r accountRef) ID() ident.GrainID { return ident.GrainID{Type: "Account", Key: r.ref.Key} }
func (r accountRef) Key() string       { return r.ref.Key }

func account(key string, at ident.Site) accountRef { return accountRef{ident.Ref{Site: at, Key: key}} }

// numberedRef is what accountRef would be with another kind of key.
type numberedRef struct{ ref ident.Ref }

func (r numberedRef) ID() ident.GrainID { return ident.GrainID{Type: "Account", Key: r.ref.Key} }
func (r numberedRef) Key() int64        { return ident.ParseKey[int64](ident.Int64Key, r.ref.Key) }

type parcelRef struct{ ref ident.Ref }

func (r parcelRef) ID() ident.GrainID { return ident.GrainID{Type: "Parcel", Key: r.ref.Key} }
func (r parcelRef) Key() string       { return r.ref.Key }

type immutable[T any] struct {
	_     codec.Shared
	Value T
}

type box[T any] struct{ V T }

type list struct {
	N    int
	Next *list
}

func listOf(n int) (head *list) {
	for i := range n {
		head = &list{i, head}
	}
	return head
}

// blob hands out and keeps the very bytes that it holds and is given.
type blob struct{ data []byte }

func (b blob) MarshalBinary() ([]byte, error)     { return b.data, nil }
func (b *blob) UnmarshalBinary(data []byte) error { b.data = data; return nil }

var errMood = errors.New("no such mood")

// mood is a byte with a text form, and with ways to fail.
type mood uint8

const (
	happy mood = iota + 1
	panicsOnWrite
	failsOnRead
)

func (m mood) MarshalText() ([]byte, error) {
	switch m {
	case happy:
		return []byte("happy"), nil
	case panicsOnWrite:
		panic("boom")
	case failsOnRead:
		return []byte("odd"), nil
	}
	return nil, errMood
}

func (m *mood) UnmarshalText(text []byte) error {
	if string(text) != "happy" {
		return errMood
	}
	*m = happy
	return nil
}

// stamped has marshalers promoted from its time, which would drop Note.
type stamped struct {
	time.Time
	Note string
}

// labelled has promoted binary marshalers, and text ones of its own.
type labelled struct {
	time.Time
	label string
}

func (l labelled) MarshalText() ([]byte, error) { return fmt.Append(nil, l.label), nil }
func (l *labelled) UnmarshalText(text []byte) error {
	l.label = string(text)
	return nil
}

// tagged is a generic labelled, and retagged only embeds it.
type tagged[T any] struct {
	time.Time
	label string
}

func (l tagged[T]) MarshalText() ([]byte, error) { return fmt.Append(nil, l.label), nil }
func (l *tagged[T]) UnmarshalText(text []byte) error {
	l.label = string(text)
	return nil
}

type retagged[T any] struct {
	tagged[T]
	Note string
}

type base struct{ ID int }

type item struct {
	SKU   string
	Count int32
	Price float64
}

// everything holds each kind that can be carried.
type everything struct {
	base
	Bool    bool
	Int8    int8
	Uint    uint64
	Float   float32
	Complex complex128
	Text    string `granary:"text"`
	Bytes   []byte
	Hash    [3]byte
	Grid    [2][]int16
	Items   []item
	ByName  map[string]*item
	ByPair  map[[2]int8][]string
	Twice   **[]int
	Wait    time.Duration
	Scratch []int `granary:"-"`
	Boxed   box[[]uint16]
	Tree    []everything

	When time.Time
	Ref  accountRef
	Blob blob
	Addr netip.Addr
	Big  *big.Int
}

func sample() everything {
	var none *[]int
	return everything{
		base: base{7}, Bool: true, Int8: -100, Uint: 1 << 63, Float: 1.5, Complex: 1i, Text: "a\x00\xff",
		Bytes: []byte{1}, Hash: [3]byte{1, 2, 3}, Grid: [2][]int16{{-300}, {}}, Items: []item{{"a", 1, 2}},
		ByName: map[string]*item{"a": {}, "b": nil}, ByPair: map[[2]int8][]string{{1, 2}: {"x"}}, Twice: &none,
		Tree: []everything{{}}, When: time.Unix(1e9, 5).In(time.FixedZone("", 12345)), Ref: account("ada", callee),
		Blob: blob{[]byte("b")}, Addr: netip.MustParseAddr("::1"), Big: big.NewInt(-5),
	}
}

func plan[T any](t testing.TB) *codec.Plan[T] {
	t.Helper()
	p, err := codec.For[T]()
	check(t, err)
	return p
}

func encoded[T any](t testing.TB, v T) []byte {
	t.Helper()
	b, err := codec.Marshal(v)
	check(t, err)
	return b
}

func decoded[T any](t testing.TB, b []byte) (v T, err error) {
	t.Helper()
	err = plan[T](t).Decode(b, &v, callee)
	return v, err
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func equal[T any](t failer, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || len(err.Error()) > 500 {
			t.Fatalf("got error %.600v, want a short one that says %q", err, part)
		}
	}
}

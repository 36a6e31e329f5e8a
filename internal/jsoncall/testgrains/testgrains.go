// Package testgrains holds the grains that the tests of JSON calls and of the
// gateway share.
package testgrains

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/granary/granary"
)

//go:generate go tool granarygen

// Value has a field of each kind.
type Value struct {
	Flag     bool                     `json:"flag,omitzero"`
	Small    int8                     `json:"small,omitzero"`
	Signed   int64                    `json:"signed,omitzero"`
	Unsigned uint64                   `json:"unsigned,omitzero"`
	Quoted   int64                    `json:"quoted,omitzero,string"`
	Float    float32                  `json:"float,omitzero"`
	Complex  complex128               `json:"complex,omitzero"`
	Text     string                   `json:"text,omitempty"`
	Bytes    []byte                   `json:"bytes,omitempty"`
	Digest   [2]byte                  `json:"digest,omitzero"`
	Pair     [2]int                   `json:"pair,omitzero"`
	Time     time.Time                `json:"time,omitzero"`
	Wait     time.Duration            `json:"wait,omitzero"`
	URL      *url.URL                 `json:"url,omitzero"`
	Address  netip.Addr               `json:"address,omitzero"`
	ID       granary.UUID             `json:"id,omitzero"`
	Big      *big.Int                 `json:"big,omitzero"`
	Raw      json.RawMessage          `json:"raw,omitzero"`
	Touchy   Touchy                   `json:"touchy,omitzero"`
	Ref      ProbeRef                 `json:"ref,omitzero"`
	Numbered NumberedRef              `json:"numbered,omitzero"`
	Shared   granary.Immutable[[]int] `json:"shared,omitzero"`
	ByName   map[string]*int          `json:"byName,omitempty"`
	ByNumber map[int64]bool           `json:"byNumber,omitempty"`
	ByPoint  map[Point]string         `json:"byPoint,omitempty"`
	Children []Value                  `json:"children,omitempty"`
	Blocks   []Block                  `json:"blocks,omitempty"`
	*Point
}

// Point has no tags.
type Point struct{ X, Y int }

// Block is large in memory, and may be small in JSON.
type Block struct{ Data [1 << 20]byte }

// User has fields that must not be seen.
type User struct {
	Name     string `granary:"storedName"`
	Password string `json:"-"`
	Session  string `granary:"-"`
	Tags     []string
	Boss     *User
}

// Touchy panics in its marshalers if its text is "read" or "write".
type Touchy string

// Secret is what no caller of a gateway may see.
const Secret = "hunter2"

// MarshalJSON implements [json.Marshaler].
func (t Touchy) MarshalJSON() ([]byte, error) {
	if t == "write" {
		panic(Secret)
	}
	return json.Marshal(string(t))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Touchy) UnmarshalJSON(b []byte) error {
	if string(b) == `"read"` {
		panic(Secret)
	}
	return json.Unmarshal(b, (*string)(t))
}

// ErrRefused is a method's own error.
var ErrRefused = errors.New("refused")

// Probe has a method of each shape.
//
//granary:grain
type Probe interface {
	Echo(ctx context.Context, value Value) (Value, error)
	// Identify returns the bytes of the grain's key.
	//granary:readonly
	Identify(ctx context.Context) ([]byte, error)
	Follow(ctx context.Context, to ProbeRef) ([]byte, error)
	Sum(ctx context.Context, start int64, factor *int64, more ...int64) (total int64, count int, err error)
	Rename(ctx context.Context, user User) (User, error)
	Numbers(ctx context.Context, finite bool) (map[string][]float64, error)
	Fail(ctx context.Context, how string) error
	// Count returns how often it, Note and Nap have run.
	Count(ctx context.Context) (int, error)
	//granary:oneway
	Note(ctx context.Context, wait time.Duration) error
	Nap(ctx context.Context, wait time.Duration) error
	//granary:idempotent
	Doze(ctx context.Context, wait time.Duration) error
	//granary:timeout 2s
	Hurry(ctx context.Context) error
}

type probe struct {
	*granary.Grain
	key   string
	count int
}

func (p *probe) Echo(_ context.Context, v Value) (Value, error) { return v, nil }

func (p *probe) Identify(context.Context) ([]byte, error) { return []byte(p.key), nil }

func (p *probe) Follow(ctx context.Context, to ProbeRef) ([]byte, error) { return to.Identify(ctx) }

func (p *probe) Sum(_ context.Context, start int64, factor *int64, more ...int64) (int64, int, error) {
	for _, n := range more {
		start += n
	}
	if factor != nil {
		start *= *factor
	}
	return start, len(more), nil
}

func (p *probe) Rename(_ context.Context, u User) (User, error) {
	return User{Name: u.Name, Password: Secret, Session: Secret}, nil
}

func (p *probe) Numbers(_ context.Context, finite bool) (map[string][]float64, error) {
	if finite {
		return map[string][]float64{"b": {0.1, 1e21}, "a": nil}, nil
	}
	return map[string][]float64{"a/b": {1, math.NaN()}}, nil
}

func (p *probe) Fail(ctx context.Context, how string) error {
	switch how {
	case "panic":
		panic(Secret)
	case "nested panic":
		return GetProbe(p, p.key+"'").Fail(ctx, "panic")
	case "nested call":
		return errors.Join(ErrRefused, GetUnhosted(p, Secret).Touch(ctx))
	case "unexported":
		return errors.New(Secret)
	case "file":
		return errors.Join(ErrRefused, &os.PathError{Op: "open", Path: Secret, Err: os.ErrNotExist})
	}
	return fmt.Errorf("%s: %w", how, ErrRefused)
}

func (p *probe) Count(context.Context) (int, error) {
	p.count++
	return p.count, nil
}

func (p *probe) Note(ctx context.Context, wait time.Duration) error { return p.Nap(ctx, wait) }

func (p *probe) Nap(ctx context.Context, wait time.Duration) error {
	p.count++
	return granary.Sleep(ctx, wait)
}

func (p *probe) Doze(ctx context.Context, wait time.Duration) error { return granary.Sleep(ctx, wait) }

func (p *probe) Hurry(ctx context.Context) error { return granary.Sleep(ctx, time.Hour) }

// A Keyed grain tells its key, as fmt prints it.
type Keyed interface {
	Identify(ctx context.Context) ([]byte, error)
}

// Numbered has an int64 key.
//
//granary:grain key=int64
type Numbered interface{ Keyed }

// Unique has a UUID key.
//
//granary:grain key=granary.UUID
type Unique interface{ Keyed }

// NumberedPart has a compound key.
//
//granary:grain key=granary.Compound[int64]
type NumberedPart interface{ Keyed }

// UniquePart has the other compound key.
//
//granary:grain key=granary.Compound[granary.UUID]
type UniquePart interface{ Keyed }

func keyed[G, K any](_ *granary.Grain, key K) G { return any(&probe{key: fmt.Sprint(key)}).(G) }

// Unhosted is not among [Grains].
//
//granary:grain
type Unhosted interface {
	Touch(ctx context.Context) error
	Seal(ctx context.Context, sealed Sealed) error
}

// Sealed can be carried, but has no JSON form.
type Sealed struct{ content []byte }

// MarshalBinary implements [encoding.BinaryMarshaler].
func (s Sealed) MarshalBinary() ([]byte, error) { return s.content, nil }

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (s *Sealed) UnmarshalBinary(b []byte) error {
	s.content = b
	return nil
}

// Grains returns the hosted types.
func Grains() []granary.GrainType {
	return []granary.GrainType{
		HostProbe(func(g *granary.Grain, key string) Probe { return &probe{Grain: g, key: key} }),
		HostNumbered(keyed[Numbered, int64]),
		HostUnique(keyed[Unique, granary.UUID]),
		HostNumberedPart(keyed[NumberedPart, granary.Compound[int64]]),
		HostUniquePart(keyed[UniquePart, granary.Compound[granary.UUID]]),
	}
}

package main

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/granary/granary"
)

// random returns the same sequence on each use, and in both processes.
func (r *row) random() *rand.Rand { return rand.New(rand.NewPCG(r.seed, 0)) }

func randomBytes(random *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(random.Uint32())
	}
	return b
}

// randomText has between half of n and n letters.
func randomText(random *rand.Rand, n int) string {
	b := randomBytes(random, n-random.IntN(n/2+1))
	for i := range b {
		b[i] = 'a' + b[i]%26
	}
	return string(b)
}

// vary replaces keys by distinct ones of many lengths, with no common prefix.
func vary(keys []string, random *rand.Rand) {
	for i := range keys {
		keys[i] = randomText(random, 16) + strconv.Itoa(i) + "@" + randomText(random, 16)
	}
}

// skew draws a sequence from keys by Zipf's law. Of a million keys, the first
// gets an eighth of the draws, and the first thousand get two thirds.
func skew(keys []string, random *rand.Rand) []string {
	zipf := rand.NewZipf(random, 1.1, 1, uint64(len(keys)-1))
	drawn := make([]string, 4*len(keys))
	for i := range drawn {
		drawn[i] = keys[zipf.Uint64()]
	}
	return drawn
}

// An order is a struct as applications have them.
type order struct {
	Customer string
	Placed   time.Time
	Labels   map[string]string
	Lines    []orderLine
}

type orderLine struct {
	Product string
	Cents   int64
	Due     time.Time
	Parcels [][]int32
}

func newOrder(random *rand.Rand, lines int) order {
	someTime := func() time.Time { return time.Unix(1e9+random.Int64N(1e9), random.Int64N(1e9)).UTC() }
	o := order{Customer: randomText(random, 24), Placed: someTime(), Labels: map[string]string{}}
	for range lines {
		o.Labels[randomText(random, 12)] = randomText(random, 32)
		line := orderLine{Product: randomText(random, 20), Cents: random.Int64N(1e6), Due: someTime()}
		for range 1 + random.IntN(3) {
			line.Parcels = append(line.Parcels, []int32{random.Int32N(100), random.Int32N(1e4), random.Int32()})
		}
		o.Lines = append(o.Lines, line)
	}
	return o
}

// digest stands in for a full comparison, which would cost as much as the call.
func (o *order) digest() int64 {
	d := o.Placed.UnixNano() + int64(len(o.Customer)+len(o.Labels))
	for _, line := range o.Lines {
		d = 31*d + line.Cents + line.Due.UnixNano() + int64(len(line.Product))
		for _, parcel := range line.Parcels {
			d += int64(parcel[len(parcel)-1])
		}
	}
	return d
}

// reviseCall sends 64 different orders in rotation.
func reviseCall(r *row, c granary.Caller) callFunc {
	var (
		random  = r.random()
		orders  [64]order
		digests [len(orders)]int64
	)
	for i := range orders {
		orders[i] = newOrder(random, r.lines)
		digests[i] = orders[i].digest()
	}
	return func(ctx context.Context, from *caller, key string) (reply, error) {
		from.visited++
		i := (from.id + from.visited) % len(orders)
		got, err := getService(c, key).Revise(ctx, orders[i])
		return reply{number: 1}, expectTrue(got.digest() == digests[i], err)
	}
}

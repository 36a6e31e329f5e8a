package main

import (
	"context"
	"math/rand/v2"
	"strconv"

	"github.com/granary/granary"
)

// A keyKind is a grain type that counts, and a way to draw its keys.
type keyKind struct {
	name  string
	host  func() granary.GrainType
	calls func(*row, granary.Caller) callFunc
}

type counting interface {
	Count(ctx context.Context) (int64, error)
}

type (
	//granary:grain key=int64
	byNumber interface{ counting }
	//granary:grain key=granary.UUID
	byUUID interface{ counting }
	//granary:grain key=granary.Compound[int64]
	byNumberAndText interface{ counting }
	//granary:grain key=granary.Compound[granary.UUID]
	byUUIDAndText interface{ counting }
)

var keyKinds = []*keyKind{
	newKeyKind("string", hostService, getService, textKey(30)),
	newKeyKind("long-string", hostService, getService, textKey(300)),
	newKeyKind("int64", hostByNumber, getByNumber, func(r *rand.Rand) int64 { return int64(r.Uint64()) }),
	newKeyKind("uuid", hostByUUID, getByUUID, randomUUID),
	newKeyKind("int64-compound", hostByNumberAndText, getByNumberAndText, func(r *rand.Rand) granary.Compound[int64] {
		return granary.Compound[int64]{ID: r.Int64(), Ext: randomText(r, 20)}
	}),
	newKeyKind("uuid-compound", hostByUUIDAndText, getByUUIDAndText, func(r *rand.Rand) granary.Compound[granary.UUID] {
		return granary.Compound[granary.UUID]{ID: randomUUID(r), Ext: randomText(r, 20)}
	}),
}

func textKey(n int) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return randomText(r, n-13) + strconv.FormatUint(r.Uint64(), 36) }
}

func randomUUID(r *rand.Rand) granary.UUID { return granary.UUID(randomBytes(r, 16)) }

func newKeyKind[K, G any, R counting](
	name string,
	host func(func(*granary.Grain, K) G, ...granary.HostOption) granary.GrainType,
	get func(granary.Caller, K) R,
	draw func(*rand.Rand) K,
) *keyKind {
	calls := func(r *row, c granary.Caller) callFunc {
		keys, random := make([]K, r.grains), r.random()
		for i := range keys {
			keys[i] = draw(random)
		}
		// Callers go round these keys as the load goes round its strings.
		return func(ctx context.Context, from *caller, _ string) (reply, error) {
			from.visited++
			n, err := get(c, keys[(from.id*len(keys)/r.callers+from.visited)%len(keys)]).Count(ctx)
			return reply{number: n}, err
		}
	}
	construct := func(g *granary.Grain, _ K) G { return newService(g, "").(G) }
	return &keyKind{name: name, host: func() granary.GrainType { return host(construct) }, calls: calls}
}

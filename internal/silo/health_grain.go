package silo

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/granary/granary/internal/catalog"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/persist"
	"github.com/granary/granary/internal/router"
	"github.com/granary/granary/store"
)

const healthMethod = "Ping"

var (
	// No user's type can have a slash in its name.
	healthType = router.NewType(HealthType, ident.StringKey)
	healthPing = router.NewMethod(healthType, healthMethod, router.Traits{Idempotent: true}, ping).Unfiltered()
)

// withHealthGrain adds the health grain to a silo's types, unless it has none:
// hosting any type would give the silo a share of the directory.
func withHealthGrain(hostings []*router.Hosting) []*router.Hosting {
	if len(hostings) == 0 {
		return nil
	}
	return append(slices.Clip(hostings), &router.Hosting{
		Type: healthType, Methods: []router.AnyMethod{healthPing},
		IdleTimeout: probeTimeout, // for an activation whose call ran out of time first
		Construct:   func(_ *router.Router, a *catalog.Activation) catalog.Instance { return router.NewInstance(a) },
	})
}

func healthRecord(j *persist.Journal, key string) string { return j.Prefix(keyspace.Health) + key }

// ping commits the deletion of a record that never exists, which passes the fence
// as a write does and can leave nothing behind. It ends its activation, so that
// the next call has to register and activate again.
func ping(_ context.Context, a *catalog.Activation, none struct{}) (struct{}, error) {
	a.Deactivate()
	return none, a.Apply("health", store.Batch{{Kind: store.Delete, Key: healthRecord(a.Journal(), a.ID().Key), If: store.Absent}})
}

// roundTrip calls a health grain on this silo. A silo that hosts nothing calls the
// one that answered last, then another, so that one sick host does not fail it. If
// no silo hosts anything there is nothing to prove.
func (l *life) roundTrip(ctx context.Context, last ident.SiloID) (answered ident.SiloID, err error) {
	hosts := []ident.SiloID{l.id}
	if l.catalog.Table(healthType.Name) == nil {
		hosts = nil
		for _, m := range l.members.View().Members {
			if !m.Draining && m.Hosts(healthType.Name, healthMethod) {
				hosts = append(hosts, m.ID)
			}
		}
		rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
		if i := slices.Index(hosts, last); i > 0 {
			hosts[0], hosts[i] = hosts[i], hosts[0]
		}
		hosts = hosts[:min(len(hosts), 2)]
	}
	var from router.Anchor
	router.Bind(&from, l.silo.router, nil)
	for _, host := range hosts {
		within(ctx, probeTimeout/time.Duration(len(hosts)), func(ctx context.Context) {
			ref := ident.Ref{Site: router.OriginOf(&from), Key: l.healthKey(host)}
			_, err = healthPing.Call(router.PlaceOn(ctx, host), ref, struct{}{})
		})
		if err == nil {
			return host, nil
		}
	}
	return answered, err
}

// healthKey finds a grain whose directory entry belongs to host. Were it another
// silo's, the death of that one would make healthy silos unready.
func (l *life) healthKey(host ident.SiloID) (key string) {
	for n := range 32 * (len(l.members.View().Members) + 1) {
		key = l.id.String() + "/" + strconv.Itoa(n)
		if l.directory.Owner(ident.GrainID{Type: healthType.Name, Key: key}) == host {
			break
		}
	}
	return key
}

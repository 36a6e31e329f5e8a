package acceptance

import (
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/directory"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/store/memory"
)

func TestEntriesOfATypeThatNobodyHostsAreSwept(t *testing.T) {
	for _, where := range []string{"a directory in use", "the cluster's store"} {
		t.Run(where, func(t *testing.T) {
			entries := directory.OnStore(memory.New())
			set := setUp{puppets: []granary.HostOption{granary.Directory(entries)}}
			if where == "the cluster's store" {
				set = setUp{configure: func(c *granary.Config) { entries = directory.OnStore(c.Store) }}
			}
			local.run(t, set, func(t *testing.T, w *world) {
				held := map[granary.GrainID]string{
					{Type: "Retired", Key: "dead"}:  ident.NewSiloID("gone:1", 1).String(),
					{Type: "Retired", Key: "alive"}: w.hosts[0].ID().String(),
					{Type: "[identity]", Key: "k"}:  "none",
				}
				for grain, silo := range held {
					_, err := entries.Swap(t.Context(), "default", grain, directory.Entry{}, directory.Entry{Silo: silo, Token: 2})
					check(t, err)
				}
				time.Sleep(130 * time.Second)
				for grain := range held {
					entry, err := entries.Get(t.Context(), "default", grain)
					check(t, err)
					wantEqual(t, grain.String()+" is gone", entry == directory.Entry{}, grain.Key == "dead")
				}
			})
		})
	}
}

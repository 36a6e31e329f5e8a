package years

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store/memory"
	"github.com/granary/granary/store/sqlite"
)

var writeSample = flag.String("write-sample", "", "write a sample store into this `folder`, which must not exist")

// TestWriteSample is the program that wrote testdata/format1. That sample stands for
// users' stores, so it is never written again: a new format gets a folder of its own.
func TestWriteSample(t *testing.T) {
	if *writeSample == "" {
		t.Skip("it runs only with -write-sample")
	}
	must(t, os.Mkdir(*writeSample, 0o750))
	scratch := memory.New()
	simcluster.Run(t, simcluster.Config{Store: scratch, Grains: []granary.GrainType{build[Dollars]()}}, func(t *testing.T, c *simcluster.Cluster) {
		ctx, s := t.Context(), c.Silo(0)
		must(t, GetPurse(s, "shape 0").Add(ctx, 1))
		s = replace(c, s, build[Money](toCents, toMoney))
		must(t, GetPurse(s, "shape 2").Add(ctx, 3))
		c.Stop(s)
		s = c.Add(sampleGrains(scratch, hostWider(), build[Cents](toCents))...)
		must(t, GetPurse(s, "shape 1").Add(ctx, 2))

		for i, name := range sampleNames {
			must(t, GetNamed(s, name).Put(ctx, sampleRecord(s, i)))
		}
		must(t, GetNamed(s, "a/b").Schedule(ctx))
		for text, cell := range sampleCells(s) {
			_, err := cell.Swap(ctx, text)
			must(t, err)
		}
		_, err := collections.NewDirectory[string](s, "names").AddAll(ctx, sampleNames...)
		must(t, err)
		_, err = collections.NewBigDirectory[int64](s, "numbers").AddAll(ctx, 3, -1, 2)
		must(t, err)
		payments := collections.NewCollection[Money](s, "payments")
		ids, err := payments.AddAll(ctx, Money{1, "EUR"}, Money{2, "removed"}, Money{3, "JPY"})
		must(t, err)
		_, err = payments.Remove(ctx, ids[1])
		must(t, err)
		for key := range int64(bloomKeys) {
			must(t, sampleBloom(s).Add(ctx, key))
		}
		c.Kill(s) // which leaves a member, a heartbeat, a fence and directory entries behind
	})

	// Deleting the authority's private key from a file might leave its bytes there,
	// so it never reaches one.
	path := filepath.Join(*writeSample, filepath.Base(samplePath))
	db, err := sqlite.Open(t.Context(), path)
	must(t, err)
	copyStore(t, db, scratch, func(key string) bool { return key != keyspace.Authority.Prefix("default") })
	must(t, db.Close())
	must(t, os.RemoveAll(path+"-locks"))
}

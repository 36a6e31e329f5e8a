package years

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
	"github.com/granary/granary/store/sqlite"
)

// openSample reads a copy of the sample into memory. Its cluster then runs in virtual
// time and on a simulated network, so neither today's date nor the addresses of its
// members matter.
func openSample(t *testing.T) store.Store {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(filepath.Dir(samplePath))))
	db, err := sqlite.Open(t.Context(), filepath.Join(dir, filepath.Base(samplePath)), sqlite.MustExist())
	must(t, err)
	s, areas := memory.New(), map[byte]bool{}
	copyStore(t, s, db, func(key string) bool { areas[key[len("default\x00")]] = true; return true })
	must(t, db.Close())
	if got := string(slices.Sorted(maps.Keys(areas))); got != "bcdfimrstx" {
		t.Fatalf("the sample has the areas %s", got)
	}
	return s
}

// addExpiredAuthority gives the sample what it lacks for fear of committing a private
// key: an authority's record, spelled out in format 1. It returns the root's certificate.
func addExpiredAuthority(t *testing.T, s store.Store) string {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	root := &x509.Certificate{NotBefore: sampleStart.AddDate(-2, 0, 0), NotAfter: sampleStart.AddDate(-1, 0, 0), IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, root, root, public, key)
	must(t, err)
	text := base64.StdEncoding.EncodeToString
	value := fmt.Appendf(nil, `{"format":1,"roots":[{"certificate":%q,"seed":%q}]}`, text(der), text(key.Seed()))
	_, err = store.Apply(t.Context(), s.Control(), store.Op{Kind: store.Put, Key: "default\x00a", Value: value, Version: store.NewVersion()})
	must(t, err)
	return text(der)
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func collect[T any](t *testing.T, all iter.Seq2[T, error]) (values []T) {
	t.Helper()
	for v, err := range all {
		must(t, err)
		values = append(values, v)
	}
	return values
}

// fillingsOfNamed returns the token of each index, which every filling replaces.
func fillingsOfNamed(t *testing.T, s store.Store) map[string]struct{ Token uint64 } {
	t.Helper()
	records, err := s.Data().Get(t.Context(), keyspace.IndexStatus.Prefix("default")+"Named")
	must(t, err)
	fillings, err := codec.Unmarshal[map[string]struct{ Token uint64 }](records[0].Value)
	must(t, err)
	return fillings
}

func TestSampleOfFormat1(t *testing.T) {
	s := openSample(t)
	oldRoot := addExpiredAuthority(t, s)
	asWritten, filling := stored(t, s, keyspace.States, keyspace.Indexes), fillingsOfNamed(t, s)
	deadFence, deadEntries := stored(t, s, keyspace.Fences), stored(t, s, keyspace.Directory)
	grains := sampleGrains(s, hostNamed(), build[Cents](toCents))
	simcluster.Run(t, simcluster.Config{Silos: 2, Store: s, Grains: grains}, func(t *testing.T, c *simcluster.Cluster) {
		silo := c.Silo(1)
		readStates(t, silo)
		readIndexes(t, silo)
		same(t, "reading needs no rewrite", stored(t, s, keyspace.States, keyspace.Indexes), asWritten)
		same(t, "the indexes need no new filling", fillingsOfNamed(t, s), filling)
		readCollections(t, silo)
		for text, cell := range sampleCells(silo) {
			got, err := cell.Swap(t.Context(), "")
			must(t, err)
			same(t, "a cell", got, text)
		}
		readReminders(t, c)
		writeOver(t, c, sampleGrains(s, hostWider()))

		// Only the membership log names the dead silo, whose eviction takes its fence.
		now := stored(t, s, keyspace.Fences, keyspace.Directory)
		for _, dead := range []map[string]string{deadFence, deadEntries} {
			for key, record := range dead {
				if now[key] == record && !strings.HasSuffix(key, "[identity]") { // that one is the directory's own
					t.Errorf("the dead silo's record %q is still there", key)
				}
			}
		}
		synctest.Wait() // until the deleted grains have ended
		must(t, c.Audit())
	})
	authority, err := s.Control().Get(t.Context(), "default\x00a")
	must(t, err)
	if text := string(authority[0].Value); !strings.Contains(text, oldRoot) || strings.Count(text, `"certificate"`) < 2 {
		t.Error("the expired root did not get a successor")
	}
}

func readStates(t *testing.T, s *granary.Silo) {
	for i, name := range sampleNames {
		got, _, err := GetNamed(s, name).Get(t.Context())
		must(t, err)
		want := sampleRecord(s, i)
		same(t, "the reference", got.Ref.ID(), want.Ref.ID())
		same(t, "the zoned time", got.Zoned.Format(time.RFC3339Nano), want.Zoned.Format(time.RFC3339Nano))
		same(t, "the big numbers", fmt.Sprint(got.Text, got.Precise, got.Precise.Prec()), fmt.Sprint(want.Text, want.Precise, 99))
		got.Ref, got.Zoned, got.Text, got.Precise = want.Ref, want.Zoned, want.Text, want.Precise
		same(t, "the record", got, want)
	}
	mustShow(t, GetPurse(s, "shape 0"), "{100}")
	mustShow(t, GetPurse(s, "shape 1"), "{2}")
	mustSay(t, GetPurse(s, "shape 2").Clear(t.Context()), "newer build stored it in shape 2")
}

func readIndexes(t *testing.T, s *granary.Silo) {
	ctx := t.Context()
	keys := func(page granary.Page[NamedRef], err error) (keys []string) {
		t.Helper()
		must(t, err)
		for _, ref := range page.Content {
			keys = append(keys, ref.Key())
		}
		return keys
	}
	same(t, "by rank", keys(byRank.Range(ctx, s, -2, 1, "", 100)), sampleNames[1:4])
	same(t, "by name", keys(byName.List(ctx, s, "", 100)), sampleNames)
	same(t, "by one name", keys(byName.Equal(ctx, s, "name 007", "", 100)), []string{"007"})
	same(t, "by a tag", keys(byTags.Equal(ctx, s, "all", "", 100)), sampleNames)
	same(t, "by a long tag", keys(byTags.Equal(ctx, s, longTag+"a", "", 100)), []string{"a"})
	if err := GetNamed(s, "new").Put(ctx, Record{Name: "name A"}); !errors.Is(err, granary.ErrDuplicate) {
		t.Fatalf("taking a stored unique value: %v", err)
	}
}

func readCollections(t *testing.T, s *granary.Silo) {
	ctx := t.Context()
	yes := func(ok bool, err error) {
		t.Helper()
		if !ok || err != nil {
			t.Fatalf("got %v, %v", ok, err)
		}
	}
	names, numbers := collections.NewDirectory[string](s, "names"), collections.NewBigDirectory[int64](s, "numbers")
	latestFirst := slices.Clone(sampleNames)
	slices.Reverse(latestFirst)
	same(t, "the directory", collect(t, names.All(ctx)), latestFirst)
	same(t, "the big directory", collect(t, numbers.All(ctx)), []int64{2, -1, 3})
	yes(names.Contains(ctx, "nul\x00"))
	yes(numbers.Remove(ctx, -1))
	payments := collections.NewCollection[Money](s, "payments")
	same(t, "the collection", collect(t, payments.All(ctx, collections.Earliest)), []Money{{1, "EUR"}, {3, "JPY"}})
	yes(payments.RemoveValue(ctx, Money{3, "JPY"}))
	strangers := 0
	for key := range int64(bloomKeys) {
		yes(sampleBloom(s).MayContain(ctx, key))
		if found, err := sampleBloom(s).MayContain(ctx, -1-key); found || err != nil {
			strangers++
		}
	}
	if strangers > bloomKeys/10 {
		t.Fatalf("the Bloom filter takes %d strangers for its own", strangers)
	}
}

func readReminders(t *testing.T, c *simcluster.Cluster) {
	grain := GetNamed(c.Silo(0), "a/b")
	set, _, err := grain.Reminders(t.Context())
	must(t, err)
	schedules := map[string]granary.Schedule{}
	for _, r := range set {
		schedules[r.Name] = r.Schedule
	}
	same(t, "the schedules", schedules, sampleSchedules)

	c.Advance(10 * 24 * time.Hour)
	time.Sleep(time.Minute)
	_, ticks, err := grain.Reminders(t.Context())
	must(t, err)
	var got []string
	for _, tick := range ticks {
		got = append(got, fmt.Sprintf("%s %s +%d", tick.Name, tick.Due.UTC().Format("Jan 2 15:04"), tick.Missed))
	}
	slices.Sort(got)
	same(t, "the ticks", got, []string{"cron Jan 1 09:30 +9", "every Jan 2 00:00 +9", "once Jan 3 00:00 +0"})
}

// writeOver shows that a write keeps the unknown field, and that each record lists
// the index entries and each reminder the timetable's entry that the sample has.
func writeOver(t *testing.T, c *simcluster.Cluster, widerBuild []granary.GrainType) {
	ctx := t.Context()
	must(t, GetNamed(c.Silo(0), "a").Put(ctx, Record{Name: "changed"}))
	c.Stop(c.Silo(0))
	c.Stop(c.Silo(1))
	s := c.Add(widerBuild...)
	record, extra, err := GetNamed(s, "a").Get(ctx)
	must(t, err)
	same(t, "the rewritten record", record.Name+" "+extra, "changed extra")
	for _, name := range sampleNames {
		_, err := granary.Delete(ctx, s, GetNamed(s, name).ID())
		must(t, err)
	}
	same(t, "what deleting leaves", stored(t, c.Store(), keyspace.Indexes, keyspace.Reminders, keyspace.Timetable), map[string]string{})
}

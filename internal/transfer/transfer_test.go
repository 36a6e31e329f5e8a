package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/membership"
	"github.com/granary/granary/internal/simcluster"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
)

const name = "default"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func on(s store.Store) Cluster { return Cluster{Store: s, Name: name, Timeout: time.Minute} }

// at returns c with something that happens the first time that a step reports.
func (c Cluster) at(step string, happen func()) Cluster {
	c.Progress = func(now string, _ Totals) {
		if now == step && happen != nil {
			happen()
			happen = nil
		}
	}
	return c
}

func put(t *testing.T, s store.Store, key string, value []byte) {
	t.Helper()
	_, err := store.Apply(t.Context(), s.Data(), store.Op{Kind: store.Put, Key: key, If: store.Any, Value: value, Version: store.NewVersion()})
	must(t, err)
}

// filled returns a store with so many records, whose keys start with a mark.
func filled(t *testing.T, mark string, records int) store.Store {
	s := memory.New()
	for i := range records {
		put(t, s, fmt.Sprintf("%s\x00%c%s%05d", name, "bcirst"[i%6], mark, i), []byte{byte(i)}[:i%2])
	}
	return s
}

// contents maps the keys of the data table to their versions and values.
func contents(t *testing.T, s store.Store) map[string]string {
	records, err := s.Data().Scan(t.Context(), store.Range{Limit: math.MaxInt32, Bytes: math.MaxInt})
	must(t, err)
	all := map[string]string{}
	for _, r := range records {
		all[r.Key] = fmt.Sprintf("%d %s", r.Version, r.Value)
	}
	return all
}

func sameContents(t *testing.T, got, want store.Store) {
	t.Helper()
	if got, want := contents(t, got), contents(t, want); !maps.Equal(got, want) {
		t.Fatalf("the %d records are not the %d that were exported", len(got), len(want))
	}
}

func export(t *testing.T, s store.Store) []byte {
	var file bytes.Buffer
	_, err := on(s).Export(t.Context(), &file)
	must(t, err)
	return file.Bytes()
}

func (c Cluster) load(ctx context.Context, file []byte) error {
	r, err := NewReader(bytes.NewReader(file), "the file")
	if err == nil {
		_, err = c.Import(ctx, r)
	}
	return err
}

func verify(file []byte) error {
	r, err := NewReader(bytes.NewReader(file), "the file")
	if err == nil {
		_, err = r.Verify(func(Totals) {})
	}
	return err
}

func TestOnlyTheClustersOwnDataMoves(t *testing.T) {
	from := filled(t, "", 2*frameRecords+1)
	for i := range 3 {
		put(t, from, fmt.Sprintf("%s\x00s large %d", name, i), make([]byte, from.Data().Limits().ValueBytes))
	}
	put(t, from, name+"\x00z of a newer build", nil)
	want := contents(t, from)
	for _, key := range []string{keyspace.Fences.Prefix(name), keyspace.Directory.Prefix(name), name + "2\x00s", "defaul\x00s"} {
		put(t, from, key+"x", nil)
	}
	to := memory.New()
	put(t, to, keyspace.IndexStatus.Prefix(name)+"LeftByASilo", nil)
	must(t, on(to).load(t.Context(), export(t, from)))
	if got := contents(t, to); !maps.Equal(got, want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
}

func TestEveryCutAndChangeIsRefused(t *testing.T) {
	file := export(t, filled(t, "", 7))
	must(t, verify(file))
	for n := range file {
		wantError(t, verify(file[:n]), ErrBadFile)
		changed := bytes.Clone(file)
		changed[n] ^= 1 << (n % 8)
		wantError(t, verify(changed), ErrBadFile)
	}
	wantError(t, verify(append(bytes.Clone(file), file...)), ErrBadFile)
}

func TestTheFormatStays(t *testing.T) {
	var file bytes.Buffer
	w, err := newWriter(&file, Header{"c", time.Unix(0, 0).UTC()})
	must(t, err)
	must(t, w.add([]store.Record{{Key: "sk", Value: []byte("v"), Version: 7}}))
	must(t, w.end())
	const want = "\x89GRANARY\r\n\x1a\n\x01" +
		"H\x00\x00\x00\x2d" + `{"cluster":"c","time":"1970-01-01T00:00:00Z"}` + "\x20\x82\x6f\xf6" +
		"R\x00\x00\x00\x0d" + "\x00\x00\x00\x00\x00\x00\x00\x07\x02sk\x01v" + "\x3e\xeb\x7b\xd4" +
		"E\x00\x00\x00\x08" + "\x00\x00\x00\x00\x00\x00\x00\x01" + "\x15\x44\x5f\xa2"
	if file.String() != want {
		t.Fatalf("got %q", file.String())
	}
}

func TestRecordsThatNoExportHasAreRefused(t *testing.T) {
	for _, records := range [][]store.Record{
		{{Key: "", Version: 1}}, {{Key: "p", Version: 1}}, {{Key: "fsilo", Version: 1}}, {{Key: "s"}},
		{{Key: "s", Version: store.Any}}, {{Key: "s", Version: 1}, {Key: "s", Version: 2}},
	} {
		var file bytes.Buffer
		w, err := newWriter(&file, Header{Cluster: name})
		must(t, errors.Join(err, w.add(records), w.end()))
		wantError(t, verify(file.Bytes()), ErrBadFile)
	}
}

func TestAWriteDuringAnExportVoidsIt(t *testing.T) {
	s := filled(t, "", 12)
	var file bytes.Buffer
	_, err := on(s).at("exporting", func() { put(t, s, name+"\x00b00000", nil) }).Export(t.Context(), &file)
	wantError(t, err, ErrChanged)
	wantError(t, verify(file.Bytes()), ErrBadFile)
}

func TestAnImportCanBeRunAgainWithAnyFile(t *testing.T) {
	first, second, to := export(t, filled(t, "first", frameRecords+1)), filled(t, "second", 5), memory.New()
	wantError(t, on(to).load(t.Context(), first[:len(first)-1]), ErrBadFile)
	wantError(t, on(to).CheckWhole(t.Context()), keyspace.ErrImporting)
	must(t, on(to).load(t.Context(), export(t, second)))
	sameContents(t, to, second)
	wantError(t, on(to).load(t.Context(), first), ErrNotEmpty)
	sameContents(t, to, second)
}

func TestAnOvertakenImportWritesNoMore(t *testing.T) {
	first, second, to := export(t, filled(t, "first", frameRecords+1)), filled(t, "second", 5), memory.New()
	overtake := func() { must(t, on(to).load(t.Context(), export(t, second))) }
	wantError(t, on(to).at("importing", overtake).load(t.Context(), first), ErrOvertaken)
	sameContents(t, to, second)
}

func TestDataThatPrecedesTheMarkIsNeverCleared(t *testing.T) {
	file, to := export(t, filled(t, "", 5)), memory.New()
	write := func() { put(t, to, name+"\x00sOwn", nil) }
	wantError(t, on(to).at("checking that no silo is alive", write).load(t.Context(), file), ErrNotEmpty)
	for _, try := range []func(){
		func() { wantError(t, on(to).load(t.Context(), file), ErrNotEmpty) },
		func() { must(t, on(to).Abandon(t.Context())) },
	} {
		put(t, to, keyspace.Importing.Prefix(name), []byte(claimed)) // as if that import had died
		try()
		if got := contents(t, to); len(got) != 1 || got[name+"\x00sOwn"] == "" {
			t.Fatalf("the store holds %q", got)
		}
	}
}

// simulate runs a cluster of one silo, on an empty store.
func simulate(t *testing.T, test func(*testing.T, *simcluster.Cluster, Cluster)) {
	simcluster.Run(t, simcluster.Config{Silos: 1}, func(t *testing.T, c *simcluster.Cluster) { test(t, c, on(c.Store())) })
}

func TestALiveSiloStopsBoth(t *testing.T) {
	file := export(t, filled(t, "", 5))
	simulate(t, func(t *testing.T, _ *simcluster.Cluster, target Cluster) {
		_, err := target.Export(t.Context(), io.Discard)
		wantError(t, err, membership.ErrRunning)
		wantError(t, target.load(t.Context(), file), membership.ErrRunning)
		must(t, target.CheckWhole(t.Context()))
	})
}

func TestASiloThatStartsDuringAnExportVoidsIt(t *testing.T) {
	simulate(t, func(t *testing.T, c *simcluster.Cluster, source Cluster) {
		c.Stop(c.Silo(0))
		put(t, c.Store(), name+"\x00bx", nil)
		_, err := source.at("exporting", func() { c.Add() }).Export(t.Context(), io.Discard)
		wantError(t, err, membership.ErrRunning)
	})
}

func TestNoSiloStartsDuringAnImport(t *testing.T) {
	file := export(t, filled(t, "", 1))
	simulate(t, func(t *testing.T, c *simcluster.Cluster, target Cluster) {
		c.Kill(c.Silo(0))
		var err error
		must(t, target.at("importing", func() { _, err = c.Start("early") }).load(t.Context(), file))
		wantError(t, err, keyspace.ErrImporting)
		c.Add()
	})
}

// A markWatcher lets something happen just before the first commit of the data table.
type markWatcher struct {
	store.Store
	store.Table
	before func()
}

func (w *markWatcher) Data() store.Table { return w }

func (w *markWatcher) Commit(ctx context.Context, g store.Group) ([]bool, error) {
	if before := w.before; before != nil {
		w.before = nil
		before()
	}
	return w.Table.Commit(ctx, g)
}

func TestASiloThatStartsJustBeforeTheMarkStopsTheImport(t *testing.T) {
	file := export(t, filled(t, "", 1))
	simulate(t, func(t *testing.T, c *simcluster.Cluster, target Cluster) {
		c.Stop(c.Silo(0))
		target.Store = &markWatcher{c.Store(), c.Store().Data(), func() { c.Add() }}
		wantError(t, target.load(t.Context(), file), membership.ErrRunning)
		must(t, target.CheckWhole(t.Context()))
	})
}

func TestAFrozenSiloThatWakesDuringAnImportStaysOut(t *testing.T) {
	file := export(t, filled(t, "", 1))
	simulate(t, func(t *testing.T, c *simcluster.Cluster, target Cluster) {
		c.Pause(c.Silo(0), 10*time.Second)
		time.Sleep(time.Second)
		must(t, target.at("importing", func() {
			time.Sleep(20 * time.Second)
			for key := range contents(t, c.Store()) {
				if strings.HasPrefix(key, keyspace.Fences.Prefix(name)+c.Silo(0).ID().String()) {
					t.Errorf("silo %v can write", c.Silo(0).ID())
				}
			}
		}).load(t.Context(), file))
		time.Sleep(20 * time.Second)
		must(t, c.Audit()) // it has joined again
	})
}

package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/store"
	"github.com/granary/granary/store/storetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "test.db") }

func mustOpen(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func put(key, value string) store.Op {
	return store.Op{Kind: store.Put, Key: key, If: store.Any, Value: []byte(value), Version: store.NewVersion()}
}

func set(t testing.TB, table store.Table, key, value string) {
	t.Helper()
	_, err := store.Apply(t.Context(), table, put(key, value))
	must(t, err)
}

func expect(t testing.TB, table store.Table, key, want string) {
	t.Helper()
	found, err := table.Get(t.Context(), key)
	must(t, err)
	if got := string(found[0].Value); got != want {
		t.Fatalf("%q = %q, want %q", key, got, want)
	}
}

// outsider connects to path as another program would.
func outsider(t *testing.T, path, script string) *conn {
	t.Helper()
	c, err := connect(path, "")
	must(t, err)
	must(t, c.script(script))
	return c
}

// contents returns every name under dir, with its mode and bytes.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var data []byte
		if info.Mode().IsRegular() {
			data, err = os.ReadFile(path)
		}
		files[path] = info.Mode().String() + string(data)
		return err
	}))
	return files
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return mustOpen(t, tempPath(t)) })
}

func TestCommitsAreSynced(t *testing.T) {
	s := mustOpen(t, tempPath(t))
	for _, table := range []*table{s.data, s.control} {
		c := <-table.writer
		table.writer <- c
		mode, _ := pragma[string](c, "journal_mode")
		if level, _ := pragma[int64](c, "synchronous"); mode != "wal" || level != 2 {
			t.Errorf("journal_mode = %q and synchronous = %d, want wal and 2 (FULL)", mode, level)
		}
	}
}

func TestOtherFilesAreRefusedUntouched(t *testing.T) {
	text := func(s string) func(*testing.T, string) {
		return func(t *testing.T, path string) { must(t, os.WriteFile(path, []byte(s), 0o644)) }
	}
	sql := func(script string) func(*testing.T, string) {
		return func(t *testing.T, path string) { must(t, outsider(t, path, script).close()) }
	}
	const foreign = "not a Granary store"
	for name, test := range map[string]struct {
		create func(t *testing.T, path string)
		want   string
	}{
		"garbage":      {text(strings.Repeat("garbage ", 1000)), foreign},
		"one byte":     {text("x"), foreign},
		"magic only":   {text("SQLite format 3\x00"), foreign},
		"database":     {sql("CREATE TABLE records (x)"), foreign},
		"WAL database": {sql("PRAGMA journal_mode = WAL; CREATE TABLE t (x)"), foreign},
		"directory":    {func(t *testing.T, path string) { must(t, os.Mkdir(path, 0o755)) }, "directory"},
		"control file": {sql(fmt.Sprint("PRAGMA application_id = ", controlApplicationID)), "control file"},
		"garbage as the control file": {
			func(t *testing.T, path string) { text("some notes")(t, path+"-control") }, "test.db-control",
		},
		"newer format": {
			sql(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = 2", dataApplicationID)), "newer Granary",
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			test.create(t, path)
			before := contents(t, filepath.Dir(path))
			_, err := Open(t.Context(), path)
			if err == nil || !strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), "test.db") {
				t.Errorf("got %v, want the file's name and %q", err, test.want)
			}
			if !maps.Equal(before, contents(t, filepath.Dir(path))) {
				t.Error("the directory changed")
			}
		})
	}
}

func TestNewerFormatInTheLogIsRefused(t *testing.T) {
	path := tempPath(t)
	mustOpen(t, path)
	defer outsider(t, path, "PRAGMA user_version = 2").close()
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "newer Granary") {
		t.Fatalf("got %v", err)
	}
}

// A checkpoint writes the header, with the new size, before it extends the file.
func TestInspectionAcceptsAHalfDoneCheckpoint(t *testing.T) {
	path := tempPath(t)
	must(t, mustOpen(t, path).Close())
	must(t, os.Truncate(path, 4096))
	must(t, database{path: path, applicationID: dataApplicationID}.inspect())
}

func TestBadPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"", ".", "missing/test.db", "nul\x00.db"} {
		if _, err := Open(t.Context(), path); err == nil {
			t.Errorf("opened %q", path)
		}
	}
	if files := contents(t, "."); len(files) != 1 {
		t.Errorf("created files: %q", files)
	}
}

func TestEveryNameLeadsToOneStore(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links, and characters that Windows forbids")
	}
	const name = "file:a b?mode=memory&x=%41#é\xff.db"
	root := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(root, "real", "inner"), 0o700))
	t.Chdir(root)
	must(t, os.Symlink("real/inner", "inner"))
	must(t, os.Symlink("inner/../"+name, "dangling.db"))

	first := mustOpen(t, "dangling.db")
	set(t, first.Data(), "k", "data")
	set(t, first.Control(), "k", "control")
	t.Chdir(filepath.Join(root, "inner"))
	expect(t, first.Data(), "k", "data")
	for _, path := range []string{"../" + name, root + "/real/" + name, root + "/inner/../" + name, root + "/dangling.db"} {
		s := mustOpen(t, path)
		expect(t, s.Data(), "k", "data")
		expect(t, s.Control(), "k", "control")
	}
	if info, err := os.Stat(root + "/real/" + name); err != nil || info.Size() == 0 {
		t.Errorf("no database under the exact name: %v", err)
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files inherit the access list of their directory")
	}
	path := tempPath(t)
	must(t, os.WriteFile(path, nil, 0o644))
	s := mustOpen(t, path)
	set(t, s.Data(), "k", "v")
	set(t, s.Control(), "k", "v")
	for name, file := range contents(t, filepath.Dir(path)) {
		if mode := file[:10]; strings.HasPrefix(name, path) && mode[4:] != "------" {
			t.Errorf("%s has mode %s", name, mode)
		}
	}
}

func TestOpensRaceToCreateAndToClose(t *testing.T) {
	for range 10 {
		path := tempPath(t)
		stores := make([]*Store, 4)
		var opening, closing errgroup.Group
		for i := range stores {
			opening.Go(func() (err error) {
				if stores[i], err = Open(t.Context(), path); err == nil {
					_, err = store.Apply(t.Context(), stores[i].Data(), put(strconv.Itoa(i), "v"))
				}
				return err
			})
		}
		must(t, opening.Wait())
		for _, s := range stores {
			closing.Go(s.Close)
		}
		must(t, closing.Wait())

		if _, err := os.Stat(path + "-wal"); err == nil {
			t.Fatal("the log is still there")
		}
		alone := tempPath(t)
		must(t, os.Rename(path, alone))
		s := mustOpen(t, alone)
		for i := range stores {
			expect(t, s.Data(), strconv.Itoa(i), "v")
		}
	}
}

func TestCopiesAreWholeStores(t *testing.T) {
	path, live, stopped := tempPath(t), tempPath(t), tempPath(t)
	s := mustOpen(t, path)
	set(t, s.Data(), "k", "v")
	// This connection stays open, so the store's is not the last to close.
	defer outsider(t, path, fmt.Sprintf("VACUUM INTO '%s'", live)).close()
	expect(t, mustOpen(t, live).Data(), "k", "v")

	must(t, s.Close())
	data, err := os.ReadFile(path)
	must(t, errors.Join(err, os.WriteFile(stopped, data, 0o600)))
	expect(t, mustOpen(t, stopped).Data(), "k", "v")
}

func TestSpecialNamesAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{":memory:", "file::memory:?cache=shared", "file:bank.db"} {
		if _, err := Open(t.Context(), name); err == nil || !strings.Contains(err.Error(), "memory.New()") {
			t.Errorf("Open(%q): %v", name, err)
		}
	}
	if files, err := os.ReadDir("."); err != nil || len(files) > 0 {
		t.Errorf("created %v, %v", files, err)
	}
}

func TestFailedCommitAppliesNothing(t *testing.T) {
	s := mustOpen(t, tempPath(t))
	c := <-s.data.writer
	s.data.writer <- c
	must(t, c.script("PRAGMA max_page_count = 10")) // stands in for a full disk
	g := store.Group{Batches: []store.Batch{{put("small", "v")}, {put("large", strings.Repeat("v", 1<<20))}}}
	if _, err := s.Data().Commit(t.Context(), g); err == nil || !strings.Contains(err.Error(), "full") {
		t.Fatalf("got %v", err)
	}
	expect(t, s.Data(), "small", "")
	set(t, s.Data(), "small", "v")
}

func TestStalledWriterHoldsUpOnlyWritesOfItsTable(t *testing.T) {
	path := tempPath(t)
	stalled, s := mustOpen(t, path), mustOpen(t, path)
	must(t, stalled.data.turns.take(t.Context(), nil))
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := store.Apply(ctx, s.Data(), put("k", "late"))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want a timeout", err)
		}
	}
	set(t, s.Control(), "k", "v")
	expect(t, s.Data(), "k", "")

	// The abandoned wait must not keep the turn that it now gets.
	stalled.data.turns.release()
	set(t, stalled.Data(), "k", "1")
	set(t, s.Data(), "k", "2")
}

func TestWriterThatWaitedGoesFirst(t *testing.T) {
	path := tempPath(t)
	busy, waiter := mustOpen(t, path), mustOpen(t, path)
	for round := range 20 {
		must(t, busy.data.turns.take(t.Context(), nil))
		var wg errgroup.Group
		wg.Go(func() error {
			_, err := store.Apply(t.Context(), waiter.Data(), put("k", strconv.Itoa(round)))
			return err
		})
		for !waiter.data.turns.turn.awaited() {
			runtime.Gosched()
		}
		busy.data.turns.release()
		must(t, busy.data.turns.take(t.Context(), nil))
		found, err := busy.Data().Get(t.Context(), "k")
		busy.data.turns.release()
		must(t, errors.Join(err, wg.Wait()))
		if string(found[0].Value) != strconv.Itoa(round) {
			t.Fatal("the busy writer had two turns in a row")
		}
	}
}

func TestSuspendedWaiterIsPassed(t *testing.T) {
	path := tempPath(t)
	suspended, s := mustOpen(t, path), mustOpen(t, path)
	if !suspended.data.turns.gate.tryLock() {
		t.Fatal("the gate is taken")
	}
	defer suspended.data.turns.gate.unlock()
	set(t, s.Data(), "k", "1")
	set(t, s.Data(), "k", "2")
	expect(t, s.Data(), "k", "2")
}

// updates returns a function that commits n conditional puts under a guard.
func updates(t testing.TB, n int) func() {
	table := mustOpen(t, tempPath(t)).Data()
	g := store.Group{Guards: []store.Op{{Key: "fence"}}}
	for i := range n {
		g.Batches = append(g.Batches, store.Batch{{Kind: store.Put, Key: fmt.Sprint("grain ", i), Value: make([]byte, 100)}})
	}
	return func() {
		for _, batch := range g.Batches {
			batch[0].If, batch[0].Version = batch[0].Version, store.NewVersion()
		}
		if applied, err := table.Commit(context.Background(), g); err != nil || !applied[0] {
			t.Fatal(applied, err)
		}
	}
}

func TestAllocationsPerPut(t *testing.T) {
	const puts, most = 100, 9
	if got := testing.AllocsPerRun(5, updates(t, puts)) / puts; got > most {
		t.Errorf("%.1f allocations for each put, want at most %d", got, most)
	}
}

func BenchmarkCommit(b *testing.B) {
	for _, puts := range []int{1, 256} {
		b.Run(strconv.Itoa(puts), func(b *testing.B) {
			commit := updates(b, puts)
			b.ReportAllocs()
			for b.Loop() {
				commit()
			}
		})
	}
}

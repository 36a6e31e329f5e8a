package directory_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/directory"
	"github.com/granary/granary/directory/directorytest"
	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/sim"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/memory"
	"github.com/granary/granary/store/sqlite"
)

func TestOnMemory(t *testing.T) {
	directorytest.Run(t, func(*testing.T) directory.Directory { return directory.OnStore(memory.New()) })
}

func TestOnSQLite(t *testing.T) {
	directorytest.Run(t, func(t *testing.T) directory.Directory {
		s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "test.db"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Close() })
		return directory.OnStore(s)
	})
}

var entry = directory.Entry{Silo: "a:1#1", Token: 2}

func insert(ctx context.Context, d directory.Directory, key string) error {
	_, err := d.Swap(ctx, "test", directory.GrainID{Type: "T", Key: key}, directory.Entry{}, entry)
	return err
}

func TestSwapsShareCommitsAndFailAlone(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s, slow := sim.NewStore(memory.New()), sim.StoreFault{Delay: time.Second}
		s.ScriptData(slow, slow, slow)
		d, began := directory.OnStore(s), time.Now()
		impatient, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		var callers sync.WaitGroup
		for i := range 100 {
			callers.Go(func() {
				if i == 1 {
					if err := insert(impatient, d, "impatient"); !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("past its deadline, Swap returned %v", err)
					}
				} else if err := insert(t.Context(), d, fmt.Sprint(i)); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		if err := insert(t.Context(), d, strings.Repeat("k", 3000)); err == nil || !strings.Contains(err.Error(), "1061") {
			t.Errorf("with a long key, Swap returned %v", err)
		}
		callers.Wait()
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("100 swaps took %v, want two commits of 1s", took)
		}
	})
}

func TestStoredFormat(t *testing.T) {
	const key = "test\x00d\x01Tada"
	s := memory.New()
	d := directory.OnStore(s)
	if err := insert(t.Context(), d, "ada"); err != nil {
		t.Fatal(err)
	}
	records, err := s.Data().Get(t.Context(), key)
	if err != nil || string(records[0].Value) != "\x00\x00\x00\x00\x00\x00\x00\x02a:1#1" {
		t.Fatalf("the store holds %+v, %v", records, err)
	}
	if _, err := store.Apply(t.Context(), s.Data(), store.Op{Kind: store.Put, Key: key, If: store.Any, Value: records[0].Value, Version: 1}); err != nil {
		t.Fatal(err)
	}
	if got, err := d.Get(t.Context(), "test", directory.GrainID{Type: "T", Key: "ada"}); err == nil {
		t.Errorf("a record with a foreign version was read as %+v", got)
	}
}

package sqlite_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/granary/granary/store/sqlite"
)

func TestMustExist(t *testing.T) {
	dir := t.TempDir()
	empty := filepath.Join(dir, "empty.db")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{empty, filepath.Join(dir, "missing.db"), filepath.Join(dir, "missing", "x.db")} {
		if _, err := sqlite.Open(t.Context(), path, sqlite.MustExist()); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v, want fs.ErrNotExist", path, err)
		}
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != 1 {
		t.Errorf("the directory holds %v (%v), want only the empty file", files, err)
	}
	for _, options := range [][]sqlite.Option{nil, {sqlite.MustExist()}} {
		s, err := sqlite.Open(t.Context(), empty, options...)
		if err != nil {
			t.Fatal(err)
		}
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

// Wordcount prints the ten commonest words in the files under a directory.
//
//	go run ./examples/wordcount DIR
//
// It shows a reduce: stateless workers on three silos sum up chunks of text, and
// flush to one total grain on a timer and when they deactivate. The grains are in
// grains.go: read that first.
//
// A word is a run of ASCII letters, in lower case. Each line of output is a count
// and a word, and ties are in alphabetical order. Memory grows with the number of
// distinct words, not with the size of a file, line or word: a word of 65,536
// letters or more is kept and printed as that many, "..." and its SHA-256.
//
// Links, pipes and devices under DIR are skipped, with a note on standard error.
// What cannot be read is named there too; the rest is counted, and the exit status
// is 1.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/granary/granary"
	"github.com/granary/granary/store/memory"
)

const (
	workerSilos = 3
	topWords    = 10
)

func main() {
	if len(os.Args) != 2 || os.Args[1] == "-h" || os.Args[1] == "-help" || os.Args[1] == "--help" {
		fmt.Fprintln(os.Stderr, "usage: wordcount DIR\nPrints the ten commonest words in the files under DIR.")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1], os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "wordcount:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, out, notes io.Writer) error {
	dir, err := resolve(dir)
	if err != nil {
		return err
	}
	top, unreadable, err := count(ctx, dir, notes)
	if err != nil {
		return err
	}
	for _, entry := range top {
		if _, err := fmt.Fprintln(out, entry.Count, entry.Word); err != nil {
			return err
		}
	}
	if unreadable > 0 {
		return fmt.Errorf("the counts are incomplete: %d of the files and directories could not be read", unreadable)
	}
	return nil
}

// resolve checks that dir is a directory, or a link to one.
func resolve(dir string) (string, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return "", fmt.Errorf("cannot read %q: %w", dir, withoutPath(err))
	}
	if !info.IsDir() {
		return "", fmt.Errorf("%q is not a directory", dir)
	}
	return filepath.EvalSymlinks(dir)
}

func count(ctx context.Context, dir string, notes io.Writer) (top []Entry, unreadable int, err error) {
	db := memory.New()
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	start := func(grain granary.GrainType) (*granary.Silo, error) {
		return granary.Start(ctx, granary.Config{Store: db, Grains: []granary.GrainType{grain}, Logger: logger})
	}

	// This silo hosts no Counter, so its calls are spread over those that do.
	home, err := start(HostTotal(NewTotal))
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, home.Stop(ctx)) }()

	var workers []*granary.Silo
	for range workerSilos {
		silo, err := start(HostCounter(NewCounter, granary.StatelessWorker(0)))
		if err != nil {
			return nil, 0, errors.Join(err, stop(ctx, workers))
		}
		workers = append(workers, silo)
	}

	j := newJob(ctx, home)
	unreadable, err = j.readTree(dir, notes)
	// Stopping their silos deactivates the workers, which flush what they still hold.
	if err := errors.Join(err, stop(ctx, workers)); err != nil {
		return nil, 0, err
	}
	top, err = j.top(ctx, topWords)
	return top, unreadable, err
}

func stop(ctx context.Context, silos []*granary.Silo) (err error) {
	for _, silo := range silos {
		err = errors.Join(err, silo.Stop(ctx))
	}
	return err
}

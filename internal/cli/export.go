package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/transfer"
)

// A moved is the result of an export or an import.
type moved struct {
	Cluster string `json:"cluster"`
	transfer.Totals
}

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use: "export FILE", Short: "Write a stopped cluster's data to a new file, or with - to a pipe",
		Example: `  granary export parcels.export --store sqlite:parcels.db
  granary export - --store sqlite:parcels.db | granary import - --store postgres://db.internal/parcels`,
		Args: cobra.MatchAll(takes(1, 1), namesFile),
		RunE: func(cmd *cobra.Command, args []string) error { return a.export(cmd.Context(), args[0]) },
	}
}

var storeURL = regexp.MustCompile(`(?i)^\s*(sqlite:|[a-z]+://)`)

func namesFile(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
	case args[0] == "":
		return usagef("FILE is empty; write a file's name, or - for a pipe")
	case storeURL.MatchString(args[0]):
		return usagef("FILE looks like a store's URL, which belongs after --store")
	}
	return nil
}

func (a *app) export(ctx context.Context, path string) (err error) {
	s, name, err := a.openCluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	result := moved{Cluster: name}
	write := func(w io.Writer) (err error) {
		p := a.newProgress()
		defer p.end()
		result.Totals, err = transfer.Cluster{Store: s, Name: name, Timeout: a.timeout, Progress: p.show}.Export(ctx, w)
		if err != nil {
			return fmt.Errorf("cannot export cluster %s: %w", name, err)
		}
		return nil
	}
	if path == "-" {
		err = a.writeToPipe(ctx, write)
		a.stdout = &output{to: a.stderr, err: a.stdout.err} // the export was the output
	} else {
		err = writeNewFile(path, write)
	}
	if err != nil {
		return err
	}
	return a.print(result, func(t *table) { t.linef("Exported %s of cluster %s.", describeTotals(result.Totals), name) })
}

func (a *app) writeToPipe(ctx context.Context, write func(io.Writer) error) error {
	if isTerminal(a.stdout) {
		return usagef("an export is not text; send it to a pipe, or name a file")
	}
	// A shell makes a file that others may read.
	if f, ok := a.stdout.to.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && f.Chmod(0o600) != nil {
			a.notef("The file that takes the export could not be made private.")
		}
	}
	// The write may be left behind, so it must not share a.stdout.
	err := write(interruptibleWriter{ctx, a.stdout.to})
	if isClosedPipe(err) {
		a.stdout.err = err
	}
	return err
}

type interruptibleWriter struct {
	ctx context.Context
	to  io.Writer
}

func (w interruptibleWriter) Write(p []byte) (int, error) {
	return interruptibly(w.ctx, func() (int, error) { return w.to.Write(p) })
}

// writeNewFile makes a file that is private, that appears only once it is whole and
// durable, and that replaces nothing.
func writeNewFile(path string, write func(io.Writer) error) error {
	taken := func() error {
		if _, err := os.Lstat(path); err == nil {
			return failf(exitRefused, "%q exists, and an export overwrites nothing", path)
		}
		return nil
	}
	if err := taken(); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot create %q: %w", path, e.Err)
	} else if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err := cmp.Or(err, f.Close()); err != nil {
		return err
	}
	// A link fails where a rename would replace, but not every file system has links.
	if os.Link(f.Name(), path) != nil {
		if err := taken(); err != nil {
			return err
		}
		if err := os.Rename(f.Name(), path); err != nil {
			return err
		}
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // not every system can
		_ = dir.Close()
	}
	return nil
}

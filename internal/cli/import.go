package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/transfer"
	"github.com/granary/granary/store/storeurl"
)

func (a *app) importCommand() *cobra.Command {
	var abandon bool
	cmd := a.confirmable(&cobra.Command{
		Use: "import FILE", Short: "Store an export, from a file or with - from a pipe, in an empty cluster",
		Long: `Store an export in a cluster that has no data and no live silo. The cluster has the name that it had,
unless --cluster gives another. The store is created if there is none.

No silo starts on a cluster whose import is unfinished. Run the import again, or give it up with --abandon.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if abandon && len(args) > 0 {
				return usagef("--abandon takes no file")
			} else if abandon {
				return nil
			}
			return cobra.MatchAll(takes(1, 1), namesFile)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if abandon {
				return a.abandonImport(cmd.Context())
			}
			return a.importFile(cmd.Context(), args[0])
		},
	})
	cmd.Flags().BoolVar(&abandon, "abandon", false, "delete what an unfinished import has written")
	return cmd
}

func (a *app) importFile(ctx context.Context, path string) (err error) {
	cluster, err := a.givenCluster()
	if err != nil {
		return err
	}
	from, name := a.stdin, "the input"
	if path != "-" {
		// Opening a named pipe waits for its writer.
		f, err := interruptibly(ctx, func() (*os.File, error) { return os.Open(path) })
		if err != nil {
			return err
		}
		defer f.Close()
		from, name = f, strconv.Quote(path)
	}
	p := a.newProgress()
	defer p.end()
	file, err := openExport(ctx, from, name, p)
	if err != nil {
		return err
	}
	s, err := a.openStore(ctx, storeurl.MustExist())
	if errors.Is(err, fs.ErrNotExist) {
		if s, err = a.openStore(ctx); err == nil {
			p.end()
			a.notef("There was no store at that URL, so one was created.")
		}
	}
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()

	result := moved{Cluster: cmp.Or(cluster, file.Cluster)}
	result.Totals, err = transfer.Cluster{Store: s, Name: result.Cluster, Timeout: a.timeout, Progress: p.show}.Import(ctx, file)
	p.end()
	if _, unfinished := errors.AsType[*transfer.UnfinishedError](err); unfinished {
		a.notef("The import is unfinished, and no silo starts on cluster %s. Run it again, or give it up with import --abandon.", result.Cluster)
	}
	if err != nil {
		return fmt.Errorf("cannot import into cluster %s: %w", result.Cluster, err)
	}
	return a.print(result, func(t *table) {
		t.linef("Imported %s into cluster %s.", describeTotals(result.Totals), result.Cluster)
	})
}

// openExport reads all of a file first, so that a damaged one never touches the
// store. A pipe can be checked only as it is imported.
func openExport(ctx context.Context, from io.Reader, name string, p *progress) (*transfer.Reader, error) {
	if isTerminal(from) {
		return nil, usagef("an export is not typed; send it down a pipe, or name a file")
	}
	open := func() (*transfer.Reader, error) { return transfer.NewReader(interruptibleReader{ctx, from}, name) }
	f, ok := from.(*os.File)
	if !ok {
		return open()
	}
	start, err := f.Seek(0, io.SeekCurrent)
	if info, statErr := f.Stat(); err != nil || statErr != nil || !info.Mode().IsRegular() {
		return open()
	}
	file, err := open()
	if err != nil {
		return nil, err
	}
	if p.total, err = file.Verify(func(done transfer.Totals) { p.show("checking the file", done) }); err != nil {
		return nil, err
	}
	if _, err := f.Seek(start, io.SeekStart); err != nil {
		return nil, err
	}
	return open()
}

type interruptibleReader struct {
	ctx  context.Context
	from io.Reader
}

// Read may leave p to a read that it has left behind, and so is for a caller that
// gives up after an error.
func (r interruptibleReader) Read(p []byte) (int, error) {
	return interruptibly(r.ctx, func() (int, error) { return r.from.Read(p) })
}

func (a *app) abandonImport(ctx context.Context) (err error) {
	s, name, err := a.openAnyCluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	if err := a.confirm(ctx, "delete what the unfinished import into cluster %s has written", name); err != nil {
		return err
	}
	p := a.newProgress()
	err = transfer.Cluster{Store: s, Name: name, Timeout: a.timeout, Progress: p.show}.Abandon(ctx)
	p.end()
	if err != nil {
		return err
	}
	return a.print(struct {
		Abandoned bool `json:"abandoned"`
	}{true}, func(t *table) { t.linef("Abandoned the import into cluster %s.", name) })
}

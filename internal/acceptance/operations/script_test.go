package operations

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/granary/granary"
	"github.com/granary/granary/directory"
	"github.com/granary/granary/internal/cli"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/store/sqlite"
)

// A stage is the cluster of one script: two real silos on an SQLite file.
type stage struct {
	ctx       context.Context
	url       string
	silos     []*granary.Silo
	directory directory.Directory
	calls     sync.WaitGroup
}

type stageKey struct{}

func setUp(env *testscript.Env) error {
	ctx, end := context.WithCancel(context.Background())
	file := filepath.Join(env.WorkDir, "shop.db")
	db := must(sqlite.Open(ctx, file))
	s := &stage{ctx: ctx, url: "sqlite:" + file, directory: directory.OnStore(db)}
	env.Values[stageKey{}] = s
	env.Defer(func() {
		end()
		s.calls.Wait()
		for _, silo := range s.silos {
			_ = silo.Stop(context.Background()) // the script has had its say
		}
		_ = db.Close()
	})
	for i := range 2 {
		silo := must(granary.Start(ctx, granary.Config{
			Store: db, Labels: map[string]string{"zone": fmt.Sprint("z", i)}, Logger: slog.New(slog.DiscardHandler),
			Grains: []granary.GrainType{tills(func() context.Context { return ctx }, granary.Directory(s.directory)), clerks()},
		}))
		s.silos = append(s.silos, silo)
		env.Setenv(fmt.Sprint("SILO", i), silo.ID().String())
		env.Setenv(fmt.Sprint("ADDR", i), silo.ID().Addr())
	}
	return nil
}

// command makes a script's command, which cannot be negated.
func command(run func(*testscript.TestScript, *stage, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("use exits")
		}
		run(ts, ts.Value(stageKey{}).(*stage), args)
	}
}

func (s *stage) granary(ts *testscript.TestScript, code int, args []string) {
	stdin := strings.NewReader(ts.Getenv("STDIN"))
	if got := cli.Run(s.ctx, append([]string{"--store", s.url}, args...), stdin, ts.Stdout(), ts.Stderr()); got != code {
		ts.Fatalf("the exit code is %d, not %d", got, code)
	}
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: setUp, Cmds: map[string]func(*testscript.TestScript, bool, []string){
		"granary": command(func(ts *testscript.TestScript, s *stage, args []string) { s.granary(ts, 0, args) }),
		// exits CODE granary ARGS...
		"exits": command(func(ts *testscript.TestScript, s *stage, args []string) {
			s.granary(ts, must(strconv.Atoi(args[0])), args[2:])
		}),
		// place SILO KEY activates a till.
		"place": command(func(ts *testscript.TestScript, s *stage, args []string) {
			silo := s.silos[must(strconv.Atoi(args[0]))]
			ts.Check(GetTill(silo, string(must(ops.ParseKey(args[1])))).Peek(granary.PlaceOn(s.ctx, silo.ID())))
		}),
		// jam KEY blocks a till, and has one call wait for it.
		"jam": command(func(_ *testscript.TestScript, s *stage, args []string) {
			ref, api := GetTill(s.silos[0], args[0]), must(ops.New(s.silos[0]))
			for n, call := range []func(){func() { _ = ref.Jam(s.ctx) }, func() { _, _ = ref.Add(s.ctx, 1) }} {
				s.calls.Go(call)
				for g := (ops.GrainHost{}); g.Open+g.Queue <= n; time.Sleep(time.Millisecond) {
					g = must(api.Locate(s.ctx, ref.ID(), false)).Hosts[0]
				}
			}
		}),
		// load KEY... calls the tills in turn, until the script ends.
		"load": command(func(_ *testscript.TestScript, s *stage, keys []string) {
			s.calls.Go(func() {
				for i := 0; s.ctx.Err() == nil; i++ {
					_ = GetTill(s.silos[0], keys[i%len(keys)]).Work(s.ctx, time.Millisecond)
				}
			})
		}),
		// unlist KEY removes a till's entry from the directory.
		"unlist": command(func(_ *testscript.TestScript, s *stage, args []string) {
			entry := must(s.directory.Get(s.ctx, "default", tillID(args[0])))
			must(s.directory.Swap(s.ctx, "default", tillID(args[0]), entry, directory.Entry{}))
		}),
		"stopall": command(func(ts *testscript.TestScript, s *stage, _ []string) {
			for _, silo := range s.silos {
				ts.Check(silo.Stop(s.ctx))
			}
		}),
	}})
}

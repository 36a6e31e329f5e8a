package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/silo"
	"github.com/granary/granary/internal/transport"
	"github.com/granary/granary/store/storeurl"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"granary": func() { os.Exit(Main()) }})
}

// scripts runs the scripts of a folder, in which granary is the real command in a
// process of its own, and GRANARY_STORE starts as sqlite:s.db. They may also use:
//
//	exits CODE PROGRAM ARGS…   like exec, for a program that must end with that code
//	silo start NAME [CLUSTER]  start a silo on $GRANARY_STORE, and set $NAME to its ID
//	silo stop|kill NAME        end it cleanly, or as a crash would
type scripts struct {
	dir string
	// grains are what each silo hosts.
	grains   func() []granary.GrainType
	commands map[string]func(ts *testscript.TestScript, neg bool, args []string)
	// env holds more variables, each as NAME=value.
	env []string
	// configure, if set, changes each silo's Config.
	configure func(*granary.Config)
}

func (s scripts) run(t *testing.T) {
	commands := map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "silo": s.silo}
	maps.Copy(commands, s.commands)
	testscript.Run(t, testscript.Params{
		Dir: s.dir, Cmds: commands, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, storeVariable+"=sqlite:s.db", "GORACE=atexit_sleep_ms=0"), s.env...)
			env.Values[silosKey{}] = map[string]*scriptSilo{}
			return nil
		},
	})
}

func exits(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARGS…")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, want %s", code, args[0])
	}
}

type silosKey struct{}

type scriptSilo struct {
	*granary.Silo
	inner *silo.Silo
	store storeurl.Store
}

// siloOf returns the silo that a script has started under a name.
func siloOf(ts *testscript.TestScript, name string) *scriptSilo {
	s := ts.Value(silosKey{}).(map[string]*scriptSilo)[name]
	if s == nil {
		ts.Fatalf("no silo was started as %s", name)
	}
	return s
}

// storeOf opens the script's store, until the script ends.
func storeOf(ts *testscript.TestScript) storeurl.Store {
	url := ts.Getenv(storeVariable)
	if file, ok := strings.CutPrefix(url, "sqlite:"); ok {
		url = "sqlite:" + ts.MkAbs(file)
	}
	s, err := storeurl.Open(context.Background(), url)
	ts.Check(err)
	ts.Defer(func() { _ = s.Close() })
	return s
}

func (s scripts) silo(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: silo start|stop|kill NAME")
	}
	switch verb, name := args[0], args[1]; verb {
	case "start":
		err := s.start(ts, name, strings.Join(args[2:], ""))
		if !neg {
			ts.Check(err)
		} else if fmt.Fprintln(ts.Stderr(), err); err == nil {
			ts.Fatalf("the silo started")
		}
	case "stop":
		ts.Check(siloOf(ts, name).Stop(context.Background()))
		ts.Check(siloOf(ts, name).store.Close())
	case "kill":
		siloOf(ts, name).inner.Kill()
	default:
		ts.Fatalf("silo has no verb %s", verb)
	}
}

func (s scripts) start(ts *testscript.TestScript, name, cluster string) (err error) {
	started := &scriptSilo{store: storeOf(ts)}
	config := granary.Config{Store: started.store, Cluster: cluster, Grains: s.grains(), Logger: slog.New(slog.DiscardHandler)}
	if s.configure != nil {
		s.configure(&config)
	}
	ctx := silo.WithEnvironment(context.Background(), silo.Environment{
		Network: transport.TCP, Now: time.Now, LockDir: ts.MkAbs(".locks"),
		Started: func(inner *silo.Silo) { started.inner = inner },
	})
	if started.Silo, err = granary.Start(ctx, config); err != nil {
		return err
	}
	ts.Defer(started.inner.Kill)
	ts.Value(silosKey{}).(map[string]*scriptSilo)[name] = started
	ts.Setenv(name, started.ID().String())
	return nil
}

package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/ident"
)

// An app is one run of the command.
type app struct {
	stdin io.Reader
	// stdout takes results, and stderr all else.
	stdout *output
	stderr io.Writer

	// The flags that every command has.
	store, cluster            string
	certFile, keyFile, caFile string
	json, allowLostWrites     bool
	timeout                   time.Duration
	// yes is the flag of [app.confirmable].
	yes bool

	// began is set once a command runs. Any error before that is one of usage.
	began bool
}

// Main runs the command as a process, and returns its exit code.
func Main() int {
	// A write to a closed pipe then fails, and the store is closed as after any error.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs the command, and returns its exit code. The end of ctx interrupts it.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: &output{to: stdout}, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for the process's own
	cmd, err := root.ExecuteContextC(ctx)
	return a.report(ctx, cmd, args, err)
}

// The headings of the list of commands.
const (
	liveGroup   = "live"
	storedGroup = "stored"
)

func (a *app) rootCommand() *cobra.Command {
	root := group("granary", "Inspect and operate a Granary cluster")
	root.Long = root.Short + `.

A key that is not plain text is written as a quoted Go string, such as '"a\x00b"'.
Put -- before a key that starts with a hyphen.`
	root.Example = `  export GRANARY_STORE=sqlite:parcels.db
  granary status
  granary state list Parcel --limit 5 --json`
	root.SilenceErrors, root.SilenceUsage = true, true
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// Cobra would check these only after this function.
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		if err := cmd.ValidateFlagGroups(); err != nil {
			return err
		}
		// As from an unset shell variable. To fall back would act on another cluster.
		for _, name := range []string{"store", "cluster", "to"} {
			if f := cmd.Flag(name); f != nil && f.Changed && strings.TrimSpace(f.Value.String()) == "" {
				return usagef("--%s is empty; give it a value, or leave it out", name)
			}
		}
		if a.timeout <= 0 {
			return usagef("--timeout is %v; it must be positive, such as 30s", a.timeout)
		}
		a.began = true
		return nil
	}

	// The environment is read later, since help shows a flag's default.
	f := root.PersistentFlags()
	f.StringVar(&a.store, "store", "", "the store's `URL`: sqlite:FILE, postgres://… or redis://… (default $"+storeVariable+")")
	f.StringVar(&a.cluster, "cluster", "", "the cluster's `name` (default $"+clusterVariable+`, or else "default")`)
	f.BoolVar(&a.json, "json", false, "print JSON, for scripts")
	f.DurationVar(&a.timeout, "timeout", 30*time.Second, "how long to wait for the store or the silos")
	f.StringVar(&a.certFile, "tls-cert", "", "this client's certificate, a PEM `file`, for a cluster that has its own")
	f.StringVar(&a.keyFile, "tls-key", "", "that certificate's private key, a PEM `file`")
	f.StringVar(&a.caFile, "tls-ca", "", "the roots of the silos' certificates, a PEM `file`")
	f.BoolVar(&a.allowLostWrites, lostWritesFlag, false, "accept a Redis server that can lose writes, and so activate a grain twice")
	root.MarkFlagsRequiredTogether("tls-cert", "tls-key", "tls-ca")
	_ = root.RegisterFlagCompletionFunc("cluster", a.completeCluster)

	root.AddGroup(&cobra.Group{ID: liveGroup, Title: "With silos running:"}, &cobra.Group{ID: storedGroup, Title: "On the store, with or without silos:"})
	add := func(group string, commands ...*cobra.Command) {
		for _, cmd := range commands {
			cmd.GroupID = group
			root.AddCommand(cmd)
		}
	}
	add(liveGroup, a.liveCommands()...)
	add(liveGroup, a.dashboardCommands()...)
	add(storedGroup, a.typesCommand(), a.stateCommand(), a.queryCommand(), a.collectionsCommand(), a.remindersCommand(), a.exportCommand(), a.importCommand())
	return root
}

// group returns a command that only holds others. Unlike cobra's own, it fails on
// one that it does not know.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("unknown command %s; did you mean %s?", ident.Printable(args[0]), strings.Join(near, " or "))
			}
			return usagef("unknown command %s", ident.Printable(args[0]))
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.HasParent() {
				var names []string
				for _, c := range cmd.Commands() {
					names = append(names, c.Name())
				}
				return usagef("%s needs one of: %s", cmd.Name(), strings.Join(names, ", "))
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// takes accepts from least to most arguments, and otherwise shows the command's form.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef("too few arguments; write %s", cmd.UseLine())
		case len(args) > most:
			return usagef("too many arguments; write %s", cmd.UseLine())
		}
		return nil
	}
}

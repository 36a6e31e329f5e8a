package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/ops"
	"github.com/granary/granary/internal/transfer"
	"github.com/granary/granary/store/storeurl"
)

// The exit codes, which docs/cli.md lists.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitNotFound = 3
	// exitRefused means that a guard or the user said no.
	exitRefused = 4
	// exitUnavailable means that nothing was done, and that trying again may help.
	exitUnavailable = 5
	// exitUnknownOutcome means that the command may have had its effect.
	exitUnknownOutcome = 6
	// exitUnwell means that a result was printed, and that it shows a fault or lacks a part.
	exitUnwell = 7
	// As shells report SIGINT and SIGPIPE.
	exitInterrupted = 130
	exitClosedPipe  = 141
)

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// failf returns an error that ends the command with the given code.
func failf(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

func usagef(format string, args ...any) error { return failf(exitUsage, format, args...) }

func exitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	switch {
	case errors.Is(err, granary.ErrUnknownOutcome):
		return exitUnknownOutcome
	case errors.Is(err, ops.ErrInvalid), errors.Is(err, storeurl.ErrMalformed):
		return exitUsage
	case transfer.IsRefusal(err):
		return exitRefused
	case errors.Is(err, ops.ErrNotFound), errors.Is(err, transfer.ErrNoImport), errors.Is(err, fs.ErrNotExist):
		return exitNotFound
	case errors.Is(err, granary.ErrNotRun), errors.Is(err, granary.ErrIndexIncomplete), errors.Is(err, context.DeadlineExceeded):
		return exitUnavailable
	}
	return exitFailed
}

func isClosedPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }

// report says why a command failed, and returns the exit code.
func (a *app) report(ctx context.Context, cmd *cobra.Command, args []string, err error) int {
	if isClosedPipe(a.stdout.err) {
		return exitClosedPipe
	}
	if err == nil && a.stdout.err != nil {
		err = fmt.Errorf("writing the result: %w", a.stdout.err)
	}
	if err == nil {
		return 0
	}
	code, message := exitCode(err), strings.TrimPrefix(err.Error(), "granary: ")
	switch {
	case ctx.Err() != nil:
		code, message = exitInterrupted, "interrupted: "+message
		if errors.Is(err, context.Canceled) && !errors.Is(err, granary.ErrUnknownOutcome) {
			message = "interrupted"
		}
	case !a.began:
		if code = exitUsage; strings.HasPrefix(message, "unknown shorthand flag") {
			message += "; put -- before a key or value that starts with a hyphen"
		}
		message += fmt.Sprintf(" (see %s --help)", cmd.CommandPath())
	case errors.Is(err, context.DeadlineExceeded):
		message += fmt.Sprintf(" (--timeout is %v)", a.timeout)
	}
	a.notef("granary: %s", hidePasswords(message, append(slices.Clip(args), os.Getenv(storeVariable))))
	return code
}

var passwords = []*regexp.Regexp{
	regexp.MustCompile(`(?s)(://[^:/]*:)(.+)@`),
	regexp.MustCompile(`(?is)(password\s*=\s*)('[^']*'|[^&\s]+)`),
}

// hidePasswords takes out of a message the passwords of the given texts. The stores
// show none, but a URL in the wrong place comes back as an unknown command or name.
func hidePasswords(message string, texts []string) string {
	const telling = 9 // so much of a password is one that was cut short, and no accident
	for _, text := range texts {
		quoted := fmt.Sprintf("%q", text)
		for _, pattern := range passwords {
			for _, m := range pattern.FindAllStringSubmatch(text, -1) {
				message = hideAfter(message, m[1], m[2], telling)
			}
			for _, m := range pattern.FindAllStringSubmatch(quoted[1:len(quoted)-1], -1) {
				message = hideAfter(message, m[1], m[2], telling)
			}
		}
	}
	return message
}

// hideAfter hides the secret, or at least so many of its first bytes, wherever it follows lead.
func hideAfter(message, lead, secret string, least int) string {
	parts := strings.Split(message, lead)
	for i, part := range parts[1:] {
		n := 0
		for n < min(len(part), len(secret)) && part[n] == secret[n] {
			n++
		}
		if n >= min(len(secret), least) {
			parts[i+1] = "***" + part[n:]
		}
	}
	return strings.Join(parts, lead)
}

//go:build !unix

package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// Nothing here could end a server after a killed test, so none is started.
var errNeedsUnix = fmt.Errorf("%w: test servers need Linux or macOS; on Windows, use WSL", ErrMissing)

type (
	account struct{}
	guard   struct{}
)

func unprivileged() (*account, error)                 { return nil, errNeedsUnix }
func (*account) give(string) error                    { return errNeedsUnix }
func (*account) runs(*exec.Cmd)                       {}
func newGuard(string, syscall.Signal) (*guard, error) { return nil, errNeedsUnix }
func (*guard) watch(int) error                        { return errNeedsUnix }
func (*guard) release() error                         { return errNeedsUnix }
func killFamily(*os.Process) error                    { return errNeedsUnix }

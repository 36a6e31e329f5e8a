package granary_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/granary/granary"
)

type signalError chan int

func (signalError) Error() string { return "a signal" }

func TestRegistrationThatCannotWorkPanics(t *testing.T) {
	granary.RegisterError("io.EOF", io.EOF) // again
	granary.RegisterErrorType[*net.AddrError]("test.Taken")
	for want, register := range map[string]func(){
		"another error":    func() { granary.RegisterError("io.EOF", errors.New("EOF")) },
		"nil":              func() { granary.RegisterError("test.ErrNil", nil) },
		"another type":     func() { granary.RegisterErrorType[*os.LinkError]("test.Taken") },
		"test.SignalError": func() { granary.RegisterErrorType[signalError]("test.SignalError") },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "granary: ") || !strings.Contains(got, want) {
					t.Errorf("the panic %q does not say %q", got, want)
				}
			}()
			register()
		}()
	}
}

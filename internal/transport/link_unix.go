//go:build unix

package transport

import (
	"net"
	"syscall"
)

// tryWriter returns a function, not safe for concurrent use, that writes as much
// as the socket takes at once. It leaves errors for a blocking write to meet.
func tryWriter(socket net.Conn) func([]byte) int {
	sc, ok := socket.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return nil
	}
	// Shared by the two closures, so that a write allocates nothing.
	var data []byte
	var written int
	write := func(fd uintptr) (done bool) {
		written, _ = syscall.Write(int(fd), data)
		return true
	}
	return func(p []byte) int {
		data, written = p, 0
		_ = raw.Write(write)
		return max(written, 0)
	}
}

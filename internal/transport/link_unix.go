//go:build unix

package transport

import (
	"net"
	"syscall"
)

// tryWriter returns a function, not safe for concurrent use, that writes as much
// as the socket takes at once. It leaves errors for a blocking write to meet.
func tryWriter(socket net.Conn) func([]byte) int {
	return withoutWaiting(socket, syscall.RawConn.Write, syscall.Write)
}

// tryReader is tryWriter's counterpart.
func tryReader(socket net.Conn) func([]byte) int {
	return withoutWaiting(socket, syscall.RawConn.Read, syscall.Read)
}

func withoutWaiting(socket net.Conn, hold func(syscall.RawConn, func(uintptr) bool) error, move func(int, []byte) (int, error)) func([]byte) int {
	sc, ok := socket.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return nil
	}
	// Shared by the two closures, so that a call allocates nothing.
	var data []byte
	var moved int
	once := func(fd uintptr) (done bool) {
		moved, _ = move(int(fd), data)
		return true
	}
	return func(p []byte) int {
		data, moved = p, 0
		_ = hold(raw, once)
		return max(moved, 0)
	}
}

//go:build !unix

package transport

import "net"

// tryWriter returns nil: here a socket cannot be written without waiting, so
// every frame leaves from the connection's writer.
func tryWriter(net.Conn) func([]byte) int { return nil }

func tryReader(net.Conn) func([]byte) int { return nil }

// Package protonames lets Hollywood and Proto.Actor link into one program.
//
// Both register Protocol Buffers names such as actor.PID, which by default is a
// panic during initialisation. The clash is harmless here: generated code finds
// its fields' types without the registry, and the benchmarks send no message
// whose own name is taken twice.
//
// This package is initialised in time because Go takes packages that are ready
// in the order of their import paths. It needs only os, which the registry in
// google.golang.org/protobuf needs too, and its path sorts first.
package protonames

import "os"

func init() {
	if err := os.Setenv("GOLANG_PROTOBUF_REGISTRATION_CONFLICT", "ignore"); err != nil {
		panic(err)
	}
}

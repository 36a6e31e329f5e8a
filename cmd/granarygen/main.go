// Granarygen writes the typed references of a package's grains.
//
// Usage:
//
//	go tool granarygen [-check] [-tags list] [packages]
//
// For each interface marked //granary:grain, such as Account, it writes
// AccountRef, GetAccount and HostAccount to granary_gen.go. The default
// package is the one in the current directory, so a package needs only
//
//	//go:generate go tool granarygen
//
// With -check it writes nothing, and fails if a generated file is out of date.
// The directives are described in docs/generator.md.
package main

import (
	"os"

	"github.com/granary/granary/internal/generate"
)

func main() {
	os.Exit(generate.Main(os.Args[1:], os.Stderr))
}

// Command granary inspects and operates a Granary cluster, and reads its store
// when no silo runs. Run "granary help", or see docs/cli.md.
package main

import (
	"os"

	"github.com/granary/granary/internal/cli"
)

func main() { os.Exit(cli.Main()) }

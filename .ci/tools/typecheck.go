//go:build ignore

// Typecheck checks the current module and its tests for other platforms, without cgo.
//
//	go run typecheck.go GOOS/GOARCH...
//
// It reads dependencies from source. Go vet would first compile them all, SQLite included, once for each platform.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	for _, target := range os.Args[1:] {
		goos, goarch, _ := strings.Cut(target, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode:  packages.LoadAllSyntax &^ packages.NeedTypesInfo,
			Tests: true,
			Env:   append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0"),
		}, "./...")
		if err != nil {
			log.Fatalf("%s: %v", target, err)
		}
		if len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
			log.Fatalf("%s: the module does not build", target)
		}
		fmt.Printf("%s: type-checked\n", target)
	}
}

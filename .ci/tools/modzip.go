//go:build ignore

// Modzip writes a directory to standard output as a module zip, by the rules that a module proxy applies.
//
//	go run modzip.go MODULE VERSION DIRECTORY
package main

import (
	"log"
	"os"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: modzip MODULE VERSION DIRECTORY")
	}
	if err := zip.CreateFromDir(os.Stdout, module.Version{Path: os.Args[1], Version: os.Args[2]}, os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

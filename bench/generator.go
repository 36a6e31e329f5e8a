package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/granary/granary/internal/generate"
)

const granaryModule = "github.com/granary/granary"

// startGenerator moves this process into a module with one package of grain types.
func startGenerator(s setup) (*node, error) {
	if err := errors.Join(writeModule(s.dir), os.Chdir(s.dir)); err != nil {
		return nil, err
	}
	generateFor := func(types int) error {
		if err := os.WriteFile("grains.go", grainTypes(s.row, types), 0o600); err != nil {
			return err
		}
		var stderr bytes.Buffer
		if generate.Main(nil, &stderr) != 0 {
			return errors.New(stderr.String())
		}
		generated, err := os.ReadFile("granary_gen.go")
		return expectTrue(bytes.Count(generated, []byte("\nfunc Host")) == types, err)
	}
	call := func(context.Context, *caller, string) (reply, error) { return reply{number: 1}, generateFor(s.types) }
	// A first, small run fills the build cache. Each call has checked its own output.
	return &node{call: call, audit: func(int64) error { return nil }}, generateFor(1)
}

// writeModule gives dir the requirements of Granary, so that nothing is downloaded.
func writeModule(dir string) error {
	listed, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", granaryModule).Output()
	if err != nil {
		return fmt.Errorf("finding Granary's source, which needs bench/ as the current directory: %w", err)
	}
	root := strings.TrimSpace(string(listed))
	mod, modErr := os.ReadFile(filepath.Join(root, "go.mod"))
	sums, sumErr := os.ReadFile(filepath.Join(root, "go.sum"))
	mod = bytes.Replace(mod, []byte("module "+granaryModule), []byte("module grains"), 1)
	mod = fmt.Appendf(mod, "\nrequire %s v0.0.0\n\nreplace %[1]s => %q\n", granaryModule, root)
	return errors.Join(modErr, sumErr,
		os.WriteFile(filepath.Join(dir, "go.mod"), mod, 0o600), os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o600))
}

// grainTypes returns the source of n grain types, each with a struct and two to eight methods.
func grainTypes(r *row, n int) []byte {
	source, random := []byte("package grains\n\nimport (\n\t\"context\"\n\t\"time\"\n)\n"), r.random()
	for i := range n {
		record := fmt.Sprint("Record", i)
		source = fmt.Appendf(source, "\ntype %s struct {\n\tAt time.Time\n\tTags map[string][]int64\n}\n", record)
		source = fmt.Appendf(source, "\n//granary:grain key=%s\ntype Grain%dx interface {\n", []string{"string", "int64"}[i%2], i)
		kinds := []string{"string", "int64", "[]byte", "time.Time", record, "[]" + record, "map[string]*" + record}
		some := func() string { return kinds[random.IntN(len(kinds))] }
		for m := range 2 + random.IntN(7) {
			source = fmt.Appendf(source, "\tDo%d(ctx context.Context, a %s, b %s) (%s, error)\n", m, some(), some(), some())
		}
		source = append(source, "}\n"...)
	}
	return source
}

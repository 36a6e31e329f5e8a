package index

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/internal/membership"
)

// Build names the code behind a silo's indexes, and is empty if it has none. Silos of
// one build have the same functions. Those of two builds may or may not.
func Build(types map[string][]*Hosted) string {
	// The functions' names tell apart the silos of one program, as in a test of an upgrade.
	var functions []string
	for _, grainType := range slices.Sorted(maps.Keys(types)) {
		for _, x := range types[grainType] {
			functions = append(functions, x.Function)
		}
	}
	if functions == nil {
		return ""
	}
	return fmt.Sprintf("%016x", xxhash.Sum64(fmt.Append(nil, program(), functions)))
}

// program is a digest of the executable. One that cannot be read is unlike any other.
var program = sync.OnceValue(func() string {
	digest, err := digestExecutable()
	if err != nil {
		return rand.Text()
	}
	return digest
})

func digestExecutable() (string, error) {
	file, err := openExecutable()
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := xxhash.New()
	_, err = io.Copy(digest, file)
	return string(digest.Sum(nil)), err
}

// openExecutable prefers the name that Linux has for the running program, since a
// deployment may have put the next one at its path already.
func openExecutable() (*os.File, error) {
	if runtime.GOOS == "linux" {
		return os.Open("/proc/self/exe")
	}
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// buildsOf returns, for each build among the hosts of a type, its first member.
func buildsOf(grainType string, view *membership.View) map[string]*membership.Member {
	builds := map[string]*membership.Member{}
	for i := range slices.Backward(view.Members) {
		m := &view.Members[i]
		if _, hosts := m.Types[grainType]; hosts {
			builds[m.Build] = m
		}
	}
	return builds
}

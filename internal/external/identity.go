package external

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	public "github.com/granary/granary/directory"
)

// Identify returns a number that every silo finds in one directory, and none in
// another. It is kept in an entry whose type no grain can have.
func Identify(ctx context.Context, d public.Directory, cluster string) (_ uint64, err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("the directory panicked: %v", recovered)
		}
	}()
	reserved := public.GrainID{Type: "[identity]"}
	for range 2 {
		entry, err := d.Get(ctx, cluster, reserved)
		if err != nil || entry != (public.Entry{}) {
			return entry.Token, err
		}
		if _, err = d.Swap(ctx, cluster, reserved, entry, public.Entry{Silo: "none", Token: rand.Uint64()>>2 + 1}); err != nil {
			return 0, err
		}
	}
	return 0, errors.New("the directory does not keep what is written to it")
}

//go:build unix

package sqlite

import (
	"errors"

	"golang.org/x/sys/unix"
)

func lockFile(fd uintptr) error    { return flock(fd, unix.LOCK_EX) }
func tryLockFile(fd uintptr) error { return flock(fd, unix.LOCK_EX|unix.LOCK_NB) }
func unlockFile(fd uintptr) error  { return flock(fd, unix.LOCK_UN) }

func flock(fd uintptr, how int) error {
	for {
		if err := unix.Flock(int(fd), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

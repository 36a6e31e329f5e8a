package membership

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/granary/granary/internal/ident"
)

const (
	lockSuffix = ".silo-lock"
	// staleAfter is the age at which a free lock file is removed unasked.
	staleAfter = 7 * 24 * time.Hour
)

var errLockFree = errors.New("its lock file is free")

// DefaultLockDir creates and returns a folder for lock files that only this
// user can write. It returns "" if there can be none, as when another user has
// taken its name in a shared temporary folder.
func DefaultLockDir() string {
	path := filepath.Join(os.TempDir(), fmt.Sprintf("granary-%d", os.Getuid()))
	if makePrivate(path) != nil {
		return ""
	}
	return path
}

func makePrivate(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return checkPrivate(path)
}

// checkPrivate refuses a folder in which another user could plant a proof.
func checkPrivate(path string) error {
	info, err := os.Lstat(path)
	if err == nil && (!info.IsDir() || !private(info)) {
		return fmt.Errorf("%q is not a folder that only this user can write", path)
	}
	return err
}

// A lockDir proves the death of silos on this machine, without waiting for
// their leases.
//
// A silo locks its file before it joins, and lets go only after ending its
// lease, or by dying. So a member whose file can be locked can start no turn.
// The file must be the very one that the member locked: it holds the member's
// identity and its own inode number, so that a missing, empty, foreign or copied
// file proves nothing. Locks belong to open files, not to processes, so silos
// may share a process.
type lockDir struct {
	path    string // "" for none
	cluster string
	held    atomic.Pointer[flock.Flock]
}

func (d *lockDir) file(id ident.SiloID) string {
	sum := sha256.Sum256([]byte(d.cluster + "\x00" + id.String()))
	return filepath.Join(d.path, fmt.Sprintf("%x%s", sum[:16], lockSuffix))
}

func (d *lockDir) identity(id ident.SiloID, info fs.FileInfo) string {
	return fmt.Sprintf("%q %q %d\n", d.cluster, id, inode(info))
}

// existing returns a lock on a file that it will not create.
func existing(path string) *flock.Flock { return flock.New(path, flock.SetFlag(os.O_RDONLY)) }

// hold creates and locks this silo's file. Nobody looks at it before the silo
// has joined.
func (d *lockDir) hold(id ident.SiloID) error {
	if d.path == "" {
		return nil
	}
	if err := makePrivate(d.path); err != nil {
		return err
	}
	f, err := os.OpenFile(d.file(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil {
		_, err = f.WriteString(d.identity(id, info))
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = d.lock(f.Name())
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

func (d *lockDir) lock(path string) error {
	lock := existing(path)
	if locked, err := lock.TryLock(); !locked {
		return errors.Join(fmt.Errorf("cannot lock %q", path), err)
	}
	d.held.Store(lock)
	// Some file systems grant every lock, or share them within a process.
	if free(path) {
		d.release(false)
		return fmt.Errorf("locks do not work in %q", d.path)
	}
	return nil
}

func (d *lockDir) release(keepFile bool) {
	if lock := d.held.Swap(nil); lock != nil {
		_ = lock.Unlock()
		if !keepFile {
			_ = os.Remove(lock.Path())
		}
	}
}

// free takes a shared lock, so that those who ask never hinder each other.
func free(path string) bool {
	lock := existing(path)
	defer lock.Close()
	locked, _ := lock.TryRLock()
	return locked
}

func (d *lockDir) provesDead(id ident.SiloID) bool {
	if d.path == "" || checkPrivate(d.path) != nil {
		return false
	}
	path := d.file(id)
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	want := d.identity(id, info)
	if info.Size() != int64(len(want)) || !free(path) {
		return false
	}
	got, err := os.ReadFile(path)
	return err == nil && string(got) == want
}

// discard removes the file of a silo that no view holds any longer.
func (d *lockDir) discard(id ident.SiloID) {
	if d.provesDead(id) {
		_ = os.Remove(d.file(id))
	}
}

// sweep removes the old files of silos that nobody on this machine evicted.
func (d *lockDir) sweep() {
	if d.held.Load() == nil {
		return
	}
	files, _ := os.ReadDir(d.path)
	for _, f := range files {
		if !f.Type().IsRegular() || !strings.HasSuffix(f.Name(), lockSuffix) {
			continue
		}
		path := filepath.Join(d.path, f.Name())
		if info, err := f.Info(); err == nil && time.Since(info.ModTime()) > staleAfter && free(path) {
			_ = os.Remove(path)
		}
	}
}

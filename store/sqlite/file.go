package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/granary/granary/store/internal/rules"
)

// The stored format, which docs/storage-format.md describes.
const (
	dataApplicationID    = 0x47524e44 // "GRND"
	controlApplicationID = 0x47524e43 // "GRNC"
	formatVersion        = 1

	// Values stay out of the tree that is searched by key. In a table WITHOUT
	// ROWID, a search would read every large value that it passes.
	schema = `CREATE TABLE records (key BLOB NOT NULL UNIQUE, version INTEGER NOT NULL, value BLOB NOT NULL) STRICT`
)

var errForeign = errors.New("it is not a Granary store")

// A database is the file of one table.
type database struct {
	path          string
	name          string
	applicationID int64
}

// inspect refuses a file that is neither missing, empty nor ours. It changes
// and creates nothing.
//
// SQLite reads the header for us, because closing a descriptor of our own would
// drop every POSIX lock that this process holds on the file. An immutable
// connection ignores the log, so it can find the file shorter than its header
// says, in the middle of a checkpoint; writable_schema makes it accept that.
func (d database) inspect() error {
	info, err := os.Stat(d.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%w: it is a directory", errForeign)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%w: it is not a regular file", errForeign)
	case info.Size() == 0:
		return nil
	}
	c, err := connect(d.path, "mode=ro&immutable=1&_pragma=writable_schema(1)")
	if err == nil {
		err = errors.Join(d.checkHeader(c), c.close())
	}
	if isNotADatabase(err) {
		return fmt.Errorf("%w: it is not an SQLite database", errForeign)
	}
	return err
}

func (d database) checkHeader(c *conn) error {
	id, err := pragma[int64](c, "application_id")
	if err != nil {
		return err
	}
	if id == controlApplicationID && id != d.applicationID {
		return fmt.Errorf("%w: it is the control file of one; leave out the -control", errForeign)
	}
	if id != d.applicationID {
		return fmt.Errorf("%w: its SQLite application id is %#x", errForeign, id)
	}
	version, err := pragma[int64](c, "user_version")
	if err == nil && version != formatVersion {
		return fmt.Errorf("a newer Granary wrote it in format %d; this one reads format %d", version, formatVersion)
	}
	return err
}

// connectWriter creates the database if need be, and returns a connection for
// commits. The caller holds the turn to write, so creators do not race.
func (d database) connectWriter() (*conn, error) {
	if err := d.createPrivately(); err != nil {
		return nil, err
	}
	// Without fullfsync, a sync on macOS stops at the drive's cache.
	c, err := connect(d.path, sharedOptions+"&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"+
		"&_pragma=cache_size(-32768)&_pragma=journal_size_limit(67108864)")
	if err != nil {
		return nil, err
	}
	if err := d.initialize(c); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

// createPrivately makes sure that there is a file, and that one without
// contents is private. SQLite gives its own files the same permissions.
func (d database) createPrivately() error {
	f, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		return f.Close()
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Stat(d.path)
	if err != nil || info.Size() > 0 {
		return err
	}
	return os.Chmod(d.path, 0o600)
}

// initialize writes the header before it turns on the log, so that the header
// is in the file itself, where inspect looks.
func (d database) initialize(c *conn) error {
	pages, err := pragma[int64](c, "page_count")
	if err != nil {
		return err
	}
	if pages == 0 {
		err := c.script(fmt.Sprintf("BEGIN IMMEDIATE; PRAGMA application_id = %d; PRAGMA user_version = %d; %s; COMMIT",
			d.applicationID, formatVersion, schema))
		if err != nil {
			return err
		}
	}
	if err := d.checkHeader(c); err != nil {
		return err
	}
	mode, err := pragma[string](c, "journal_mode = WAL")
	if err == nil && mode != "wal" {
		return errors.New("its file system does not support SQLite's write-ahead log")
	}
	return err
}

// resolve returns the absolute path, free of symbolic links, of a file that
// need not exist yet. Every name of a store must lead to the same files beside it.
func resolve(path string) (string, error) {
	switch {
	case path == "":
		return "", rules.Malformed(errors.New("the path is empty"))
	case path == ":memory:":
		return "", rules.Malformed(errors.New("this store is always in files; for one in memory, use memory.New()"))
	case strings.HasPrefix(path, "file:"):
		return "", rules.Malformed(errors.New("URIs are not supported; give a plain path, or use memory.New() for a store in memory"))
	}
	const linksMax = 40
	for range linksMax {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(cmp.Or(dir, "."))
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil {
			return absolute(path) // not a link
		}
		if path = target; !filepath.IsAbs(target) {
			// Join would cancel ".." against a name that may be a link.
			path = dir + string(filepath.Separator) + target
		}
	}
	return "", errors.New("too many symbolic links")
}

// absolute is [filepath.Abs] for a working directory that may have been
// reached through a link.
func absolute(path string) (string, error) {
	if os.IsPathSeparator(path[0]) || filepath.VolumeName(path) != "" {
		return filepath.Abs(path)
	}
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	return filepath.Join(dir, path), err
}

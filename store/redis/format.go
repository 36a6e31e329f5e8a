package redis

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/granary/granary/store"
)

// The stored format, which docs/storage-format.md describes.
const (
	formatVersion = 1
	// markKey holds the format, a space, and a random name for this store.
	markKey      = "granary:store"
	versionBytes = 8
)

// The Redis keys of each table, as its scripts get them: the mark, a hash from
// key to record, and a sorted set that puts the keys in order.
var (
	dataKeys    = []string{markKey, "granary:data:records", "granary:data:keys"}
	controlKeys = []string{markKey, "granary:control:records", "granary:control:keys"}
)

var errDamaged = errors.New("the store is damaged: a record is missing or cut short")

// A noStoreError matches [fs.ErrNotExist], whose own text speaks of a file.
type noStoreError struct{}

func (noStoreError) Error() string { return "the database holds no Granary store" }
func (noStoreError) Unwrap() error { return fs.ErrNotExist }

// establish returns the store's mark, which it first sets if there is none.
func (t *table) establish(ctx context.Context, mustExist bool) (string, error) {
	fresh := ""
	if !mustExist {
		fresh = fmt.Sprint(formatVersion, " ", rand.Text())
	}
	mark, err := t.read(ctx, openScript, slices.Concat(dataKeys, controlKeys[1:]), fresh, formatVersion).Text()
	if errors.Is(err, goredis.Nil) {
		return "", noStoreError{}
	} else if err != nil {
		return "", err
	}
	number, _, _ := strings.Cut(mark, " ")
	switch format, err := strconv.Atoi(number); {
	case err != nil || format < formatVersion:
		return "", fmt.Errorf("the key %s is not Granary's; use another database", markKey)
	case format > formatVersion:
		return "", fmt.Errorf("a newer Granary wrote the store in format %d; this one reads format %d", format, formatVersion)
	}
	return mark, nil
}

// A version is stored and compared as bytes: Lua's numbers have only 53 bits.
func appendVersion(b []byte, v store.Version) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(v))
}

func appendRecord(b []byte, op *store.Op) []byte {
	return append(appendVersion(b, op.Version), op.Value...)
}

func decodeRecord(key string, reply any) (store.Record, error) {
	stored, _ := reply.(string)
	if len(stored) < versionBytes {
		return store.Record{}, errDamaged
	}
	version := binary.BigEndian.Uint64([]byte(stored[:versionBytes]))
	return store.Record{Key: key, Version: store.Version(version), Value: []byte(stored[versionBytes:])}, nil
}

package redis_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
)

func TestServersThatCanLoseWrites(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		`"appendonly yes" (it is "no")`:                {"--appendonly", "no"},
		`"appendfsync always" (it is "everysec")`:      {"--appendfsync", "everysec"},
		`"no-appendfsync-on-rewrite no" (it is "yes")`: {"--no-appendfsync-on-rewrite", "yes"},
		`"maxmemory-policy noeviction"`:                {"--maxmemory-policy", "allkeys-lru"},
		"allow CONFIG GET":                             {"--rename-command", "CONFIG", ""},
		"allow INFO":                                   {"--user", "default", "on", "nopass", "~*", "+@all", "-info"},
	} {
		url := testserver.Redis(t, args...).URL()
		wantError(t, tryOpen(t, url), want, "AllowLostWritesAndDuplicateActivations")
		if n, err := connect(t, url).DBSize(t.Context()).Result(); n != 0 || err != nil {
			t.Errorf("%v: the refused server has %d keys (%v)", args, n, err)
		}
		must(t, apply(t, open(t, url, allowLoss).Data(), put("k", store.Absent, "v")))
	}
}

func TestClusterModeIsRefused(t *testing.T) {
	t.Parallel()
	url := testserver.Redis(t, "--cluster-enabled", "yes").URL()
	wantError(t, tryOpen(t, url), "cluster mode")
	wantError(t, tryOpen(t, url, allowLoss), "cluster mode")
}

func TestReplicaIsRefused(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	primary, err := net.Listen("tcp", "127.0.0.1:0") // never answers, so the replica keeps its data
	must(t, err)
	defer primary.Close()
	s := open(t, server.URL())
	wantValue(t, s.Data(), "connects", "")
	host, port, _ := strings.Cut(primary.Addr().String(), ":")
	do(t, connect(t, server.URL()), "REPLICAOF", host, port)
	wantRefusal(t, s, "replica")
	wantError(t, tryOpen(t, server.URL(), allowLoss), "is a replica")
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	client := connect(t, server.URL())
	// These are the rules that docs/redis.md gives.
	do(t, client, "ACL", "SETUSER", "silo", "on", ">secret", "~granary:*", "+eval", "+evalsha", "+info", "+config|get", "+select",
		"+get", "+set", "+type", "+hmget", "+hset", "+hdel", "+zrange", "+zadd", "+zrem")
	url := "redis://silo:secret@" + server.Addr() + "/1"
	data := open(t, url).Data()
	must(t, apply(t, data, put("k", store.Absent, "v"), store.Op{Kind: store.Delete, Key: "gone"}))
	_, err := data.Scan(t.Context(), store.Range{Limit: 1})
	must(t, err)

	// Else a commit would stop half way.
	do(t, client, "ACL", "SETUSER", "silo", "-hset")
	wantError(t, tryOpen(t, url), "may not run HSET")
}

func TestRestart(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t, "--include", "*.conf")
	s := open(t, server.URL())
	must(t, apply(t, s.Data(), put("k", store.Absent, "kept")))
	restartWith := func(config string) {
		_, err := server.WriteFile("more.conf", config)
		must(t, errors.Join(err, server.Restart()))
	}

	must(t, server.Kill())
	wantRefusal(t, s, "connection refused")
	restartWith("")
	wantValue(t, s.Data(), "k", "kept")

	restartWith("appendfsync everysec")
	wantRefusal(t, s, "appendfsync always")
	restartWith("")
	wantValue(t, s.Data(), "k", "kept")

	log, backup := filepath.Join(server.Dir(), "appendonlydir"), filepath.Join(server.Dir(), "backup")
	must(t, errors.Join(server.Kill(), os.Rename(log, backup), server.Restart()))
	wantRefusal(t, s, "lost or replaced its data")
	open(t, server.URL())
	wantRefusal(t, s, "lost or replaced its data")
	must(t, errors.Join(server.Kill(), os.RemoveAll(log), os.Rename(backup, log), server.Restart()))
	wantValue(t, s.Data(), "k", "kept")
}

// The log ends in the middle of a commit, as after a power cut.
func TestTornLog(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	data := open(t, server.URL()).Data()
	must(t, apply(t, data, put("old", store.Absent, "kept")))
	must(t, apply(t, data, store.Op{Kind: store.Delete, Key: "old", If: store.Any}, put("new", store.Absent, strings.Repeat("x", 1000))))
	must(t, server.Kill())
	log := filepath.Join(server.Dir(), "appendonlydir", "appendonly.aof.1.incr.aof")
	info, err := os.Stat(log)
	must(t, err)
	must(t, errors.Join(os.Truncate(log, info.Size()-500), server.Restart()))
	found, err := data.Scan(t.Context(), store.Range{Limit: 9})
	if err != nil || len(found) != 1 || string(found[0].Value) != "kept" {
		t.Errorf("Scan = %+v, %v; want only the old record", found, err)
	}
}

func TestFullServer(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	s := open(t, server.URL())
	data, fence := s.Data(), put("fence", store.Absent, "")
	must(t, apply(t, data, fence, put("0", store.Absent, "")))
	do(t, connect(t, server.URL()), "CONFIG", "SET", "maxmemory", "8mb")

	// Each commit moves a token, and adds enough to cross the limit half way.
	const each = 50
	value, commits := strings.Repeat("x", 10_000), 0
	for ; ; commits++ {
		ops := store.Batch{{Kind: store.Delete, Key: strconv.Itoa(commits), If: store.Any}, put(strconv.Itoa(commits+1), store.Absent, "")}
		for i := range each {
			ops = append(ops, put("large"+strconv.Itoa(commits*each+i), store.Absent, value))
		}
		if err := apply(t, data, ops...); err != nil || commits > 100 {
			if wantError(t, err, "maxmemory"); !errors.Is(err, store.ErrInvalid) {
				t.Errorf("a silo would take this for an outage: %v", err)
			}
			break
		}
	}
	do(t, connect(t, server.URL()), "CONFIG", "SET", "maxmemory", "1")
	found, err := data.Scan(t.Context(), store.Range{Limit: 1 << 20, Bytes: 1 << 30})
	if err != nil || len(found) != commits*each+2 || found[0].Key != strconv.Itoa(commits) {
		t.Fatalf("after %d commits, Scan = %d records, %v", commits, len(found), err)
	}
	must(t, apply(t, s.Control(), put("heartbeat", store.Absent, "goes on")))
	must(t, apply(t, data, put("fence", fence.Version, "")))
	must(t, apply(t, data, store.Op{Kind: store.Delete, Key: "large0", If: store.Any}))
	open(t, server.URL())
}

func TestDeadlineEndsASilentCommit(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Redis(t).URL())
	control := open(t, proxy.URL()).Control()
	proxy.Silence()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := store.Apply(ctx, control, put("k", store.Any, "")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want context.DeadlineExceeded", err)
	}
}

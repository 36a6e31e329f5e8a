package redis_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
	"github.com/granary/granary/store/redis"
	"github.com/granary/granary/store/storetest"
)

var allowLoss = redis.AllowLostWritesAndDuplicateActivations()

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func open(t *testing.T, url string, options ...redis.Option) *redis.Store {
	t.Helper()
	s, err := redis.Open(t.Context(), url, options...)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func tryOpen(t *testing.T, url string, options ...redis.Option) error {
	s, err := redis.Open(t.Context(), url, options...)
	if err != nil {
		return err
	}
	return s.Close()
}

// connect returns a client with the driver's defaults, retries among them.
func connect(t *testing.T, url string) *goredis.Client {
	t.Helper()
	options, err := goredis.ParseURL(url)
	must(t, err)
	client := goredis.NewClient(options)
	t.Cleanup(func() { must(t, client.Close()) })
	return client
}

func do(t *testing.T, client *goredis.Client, args ...any) {
	t.Helper()
	must(t, client.Do(t.Context(), args...).Err())
}

func put(key string, cond store.Version, value string) store.Op {
	return store.Op{Kind: store.Put, Key: key, If: cond, Value: []byte(value), Version: store.NewVersion()}
}

func apply(t *testing.T, table store.Table, ops ...store.Op) error {
	applied, err := store.Apply(t.Context(), table, ops...)
	if err == nil && !applied {
		return errors.New("a condition failed")
	}
	return err
}

func wantValue(t *testing.T, table store.Table, key, want string) {
	t.Helper()
	found, err := table.Get(t.Context(), key)
	must(t, err)
	if got := string(found[0].Value); got != want {
		t.Errorf("%s = %q, want %q", key, got, want)
	}
}

func wantRefusal(t *testing.T, s store.Store, part string) {
	t.Helper()
	for _, table := range []store.Table{s.Data(), s.Control()} {
		_, getErr := table.Get(t.Context(), "k")
		_, scanErr := table.Scan(t.Context(), store.Range{Limit: 1})
		for _, err := range []error{getErr, scanErr, apply(t, table, put("k", store.Any, "refused"))} {
			wantError(t, err, part)
		}
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	url, database := testserver.Redis(t, "--databases", "100").URL(), 0
	storetest.Run(t, func(t *testing.T) store.Store {
		database++
		return open(t, fmt.Sprint(url, "/", database))
	})
}

func TestRacingCreators(t *testing.T) {
	t.Parallel()
	url := testserver.Redis(t).URL()
	stores := make([]*redis.Store, 16)
	var group errgroup.Group
	for i := range stores {
		group.Go(func() (err error) {
			stores[i], err = redis.Open(t.Context(), url)
			return err
		})
	}
	must(t, group.Wait())
	for i, s := range stores {
		must(t, errors.Join(apply(t, s.Data(), put(strconv.Itoa(i), store.Absent, "")), s.Close()))
	}
}

func TestMustExist(t *testing.T) {
	t.Parallel()
	url := testserver.Redis(t).URL()
	if err := tryOpen(t, url, redis.MustExist()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
	if n, err := connect(t, url).DBSize(t.Context()).Result(); n != 0 || err != nil {
		t.Errorf("the database has %d keys (%v)", n, err)
	}
	open(t, url)
	open(t, url, redis.MustExist())
}

func TestOtherContentsAreRefused(t *testing.T) {
	t.Parallel()
	url := testserver.Redis(t).URL()
	client := connect(t, url)
	for want, command := range map[string][]any{
		"format 2; this one reads format 1":      {"MSET", "granary:store", "2 X", "granary:data:keys", "another type"},
		"granary:store is not Granary's":         {"SET", "granary:store", "hello"},
		"granary:data:records is not part of":    {"HSET", "granary:data:records", "no", "mark"},
		"granary:control:keys is not part of a ": {"MSET", "granary:store", "1 X", "granary:control:keys", "another type"},
	} {
		do(t, client, "FLUSHDB")
		do(t, client, command...)
		wantError(t, tryOpen(t, url), want)
	}
}

func TestStoredFormat(t *testing.T) {
	t.Parallel()
	url := testserver.Redis(t).URL()
	client := connect(t, url)
	do(t, client, "SET", "granary:store", "1 X")
	do(t, client, "HSET", "granary:data:records", "a", "\x00\x00\x00\x00\x00\x00\x01\x02value", "b", "short")
	do(t, client, "ZADD", "granary:data:keys", 0, "a", 0, "b")
	data := open(t, url).Data()
	found, err := data.Scan(t.Context(), store.Range{Limit: 1})
	if err != nil || len(found) != 1 || found[0].Version != 258 || string(found[0].Value) != "value" {
		t.Errorf("Scan = %+v, %v", found, err)
	}
	_, err = data.Get(t.Context(), "b")
	wantError(t, err, "damaged")
}

// Lua cannot unpack that many values at once.
func TestLongScan(t *testing.T) {
	t.Parallel()
	data := open(t, testserver.Redis(t).URL()).Data()
	const commits, each = 3, 4096
	for i := range commits {
		var ops store.Batch
		for j := range each {
			key := fmt.Sprintf("%05d", i*each+j)
			ops = append(ops, put(key, store.Absent, key))
		}
		must(t, apply(t, data, ops...))
	}
	found, err := data.Scan(t.Context(), store.Range{Limit: 1 << 30})
	if err != nil || len(found) != commits*each {
		t.Fatalf("Scan = %d records, %v", len(found), err)
	}
	for i, r := range found {
		if want := fmt.Sprintf("%05d", i); r.Key != want || string(r.Value) != want {
			t.Fatalf("record %d is %+v", i, r)
		}
	}
}

func TestCommitIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	proxy := testserver.NewProxy(t, server.URL())
	data := open(t, proxy.URL()).Data()
	trips := func(key string) int {
		before := proxy.RoundTrips()
		must(t, apply(t, data, put(key, store.Absent, "v"), put(key+"+", store.Any, "v"), store.Op{Kind: store.Delete, Key: "gone"}))
		return proxy.RoundTrips() - before
	}
	trips("connects")
	do(t, connect(t, server.URL()), "SCRIPT", "FLUSH")
	if reload, usual := trips("reloads"), trips("usual"); reload != 2 || usual != 1 {
		t.Errorf("a commit took %d round trips after the scripts were lost, and then %d; want 2 and 1", reload, usual)
	}
}

func TestLostReplyIsNotRetried(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Redis(t).URL())
	client := connect(t, proxy.URL())
	fromClient, err := redis.OpenClient(t.Context(), client)
	must(t, err)
	for name, s := range map[string]*redis.Store{"client": fromClient, "URL": open(t, proxy.URL()+"?max_retries=5")} {
		must(t, apply(t, s.Data(), put("loads the script", store.Any, "")))
		cut := proxy.CutReply("lost reply")
		if applied, err := store.Apply(t.Context(), s.Data(), put(name, store.Absent, "lost reply")); err == nil {
			t.Errorf("from a %s: Commit = %v, with no error", name, applied)
		}
		<-cut
		wantValue(t, s.Data(), name, "lost reply")
		must(t, s.Close())
	}
	do(t, client, "PING")
}

func TestStalledDataLeavesControlFree(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Redis(t).URL())
	s := open(t, proxy.URL()+"?pool_size=1")
	stalled := proxy.StallRequest("stalls")
	ctx, cancel := context.WithCancel(t.Context())
	var reader errgroup.Group
	reader.Go(func() error {
		_, err := s.Data().Get(ctx, "stalls")
		return err
	})
	<-stalled
	must(t, apply(t, s.Control(), put("heartbeat", store.Absent, "")))
	cancel()
	if err := reader.Wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("the stalled read: got %v, want context.Canceled", err)
	}
}

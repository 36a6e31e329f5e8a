package cli

import (
	"context"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/granary/granary"
	"github.com/granary/granary/collections"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/internal/testserver"
	"github.com/granary/granary/store"
)

func storedScripts(dir string, env ...string) scripts {
	onSilo := func(do func(context.Context, granary.Caller, func(error))) func(*testscript.TestScript, bool, []string) {
		return func(ts *testscript.TestScript, _ bool, args []string) {
			do(context.Background(), siloOf(ts, args[0]).Silo, ts.Check)
		}
	}
	return scripts{dir: dir, grains: parcelGrains, env: env, commands: map[string]func(*testscript.TestScript, bool, []string){
		"fill": onSilo(fill), "verify": onSilo(verify), "remindsoon": onSilo(remindSoon), "awaittick": awaitTick, "rearrange": onSilo(rearrange),
		"damage": damageState, "spoil": spoilFile, "private": checkPrivate, "inert": checkInert,
	}}
}

func TestStored(t *testing.T) { storedScripts("testdata/stored").run(t) }

func TestBetweenServers(t *testing.T) {
	t.Parallel()
	storedScripts("testdata/servers",
		"POSTGRES="+testserver.Postgres(t).URL(), "REDIS="+testserver.Redis(t).URL(),
		"LOSSY="+testserver.Redis(t, "--appendonly", "no").URL(),
	).run(t)
}

// remindSoon sets a reminder that ticks every second.
func remindSoon(ctx context.Context, c granary.Caller, must func(error)) {
	must(GetParcel(c, "soon").Remind(ctx, "again", granary.Schedule{Every: time.Second}))
}

// rearrange empties one of the collections of [fill], and puts another to a new use.
func rearrange(ctx context.Context, c granary.Caller, must func(error)) {
	must(collections.NewCollection[string](c, "notes").Clear(ctx))
	must(collections.NewBigDirectory[int64](c, "numbers").Clear(ctx))
	_, err := collections.NewCollection[Label](c, "numbers").Add(ctx, labels()["p4"])
	must(err)
}

// awaitTick waits until that reminder has ticked once more.
func awaitTick(ts *testscript.TestScript, _ bool, _ []string) {
	s := storeOf(ts)
	key := keyspace.States.Prefix("default") + "\x06Parcel\x00\x04soonticks"
	version := func() store.Version {
		records, err := s.Data().Get(context.Background(), key)
		ts.Check(err)
		return records[0].Version
	}
	for before, giveUp := version(), time.Now().Add(time.Minute); version() == before; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(giveUp) {
			ts.Fatalf("the reminder never ticked")
		}
	}
}

// damageState changes a byte of the stored label of the parcel with a two-letter key.
func damageState(ts *testscript.TestScript, _ bool, args []string) {
	data, key := storeOf(ts).Data(), keyspace.States.Prefix("default")+"\x06Parcel\x00\x02"+args[0]+"label"
	records, err := data.Get(context.Background(), key)
	ts.Check(err)
	records[0].Value[10] ^= 1
	_, err = store.Apply(context.Background(), data, store.Op{Kind: store.Put, Key: key, If: store.Any, Value: records[0].Value, Version: 1})
	ts.Check(err)
}

// spoilFile is "spoil cut|flip FROM TO N": a copy without the last N bytes, or with
// a bit changed N bytes from the end.
func spoilFile(ts *testscript.TestScript, _ bool, args []string) {
	content := []byte(ts.ReadFile(args[1]))
	n, err := strconv.Atoi(args[3])
	ts.Check(err)
	if args[0] == "cut" {
		content = content[:len(content)-n]
	} else {
		content[len(content)-n] ^= 1
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[2]), content, 0o600))
}

func checkPrivate(ts *testscript.TestScript, _ bool, args []string) {
	info, err := os.Stat(ts.MkAbs(args[0]))
	if ts.Check(err); info.Mode().Perm() != 0o600 {
		ts.Fatalf("%s has the mode %v", args[0], info.Mode())
	}
}

// checkInert fails if the last command printed anything that a terminal would act on.
func checkInert(ts *testscript.TestScript, _ bool, _ []string) {
	text := ts.ReadFile("stdout") + ts.ReadFile("stderr")
	if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) || r == '\ufffd' }) {
		ts.Fatalf("the output is not plain text: %q", text)
	}
}

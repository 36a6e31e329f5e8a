package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// Scripts declare flags, which came with this major version.
const oldestServer = 7

// With these settings Redis syncs its log before it sends any reply, to readers
// too, and never drops a key.
var durableSettings = []struct{ name, value string }{
	{"appendonly", "yes"},
	{"appendfsync", "always"},
	{"no-appendfsync-on-rewrite", "no"},
	{"maxmemory-policy", "noeviction"},
}

const howToOptOut = "or accept the risk with redis.AllowLostWritesAndDuplicateActivations()"

// checkServer runs on each new connection, so a server that restarts with other
// settings is an outage until they are mended. Its own errors wrap none, because
// the driver strips a layer from them.
func checkServer(ctx context.Context, conn *goredis.Conn, allowLoss bool) error {
	info := conn.InfoMap(ctx)
	switch err := info.Err(); {
	case err == nil:
		if err := checkKind(info); err != nil {
			return err
		}
	case !isDenial(err):
		return err
	case !allowLoss:
		return willNotTell("INFO", err.Error())
	}
	if allowLoss {
		return nil
	}
	return checkSettings(ctx, conn)
}

// checkKind refuses the servers on which the store cannot work at all.
func checkKind(info *goredis.InfoCmd) error {
	version := info.Item("Server", "redis_version")
	major, _, _ := strings.Cut(version, ".")
	switch n, err := strconv.Atoi(major); {
	case err == nil && n < oldestServer:
		return fmt.Errorf("the server is Redis %s; Granary needs %d or later", version, oldestServer)
	case info.Item("Cluster", "cluster_enabled") == "1":
		return errors.New("the server is in cluster mode, which is not supported: " +
			"a commit spans many grains, so the store needs one server, with cluster-enabled no")
	case info.Item("Server", "redis_mode") == "sentinel":
		return errors.New("the server is a Sentinel; connect to the primary")
	case info.Item("Replication", "role") == "slave":
		return errors.New("the server is a replica; connect to its primary")
	}
	return nil
}

func checkSettings(ctx context.Context, conn *goredis.Conn) error {
	args := []any{"CONFIG", "GET"}
	for _, want := range durableSettings {
		args = append(args, want.name)
	}
	config := goredis.NewMapStringStringCmd(ctx, args...)
	if err := conn.Process(ctx, config); isDenial(err) {
		return willNotTell("CONFIG GET", err.Error())
	} else if err != nil {
		return err
	}
	var wrong []string
	for _, want := range durableSettings {
		switch got, told := config.Val()[want.name]; {
		case !told:
			return willNotTell("CONFIG GET", "it left out "+want.name)
		case got != want.value:
			wrong = append(wrong, fmt.Sprintf(`"%s %s" (it is %q)`, want.name, want.value, got))
		}
	}
	if len(wrong) > 0 {
		return fmt.Errorf("the server can lose acknowledged writes: set %s, %s", strings.Join(wrong, " and "), howToOptOut)
	}
	return nil
}

// isDenial tells a command that is forbidden or removed from one that failed.
func isDenial(err error) bool {
	return goredis.HasErrorPrefix(err, "NOPERM") || goredis.HasErrorPrefix(err, "unknown") ||
		goredis.HasErrorPrefix(err, "Unknown") || goredis.HasErrorPrefix(err, "Unsupported")
}

func willNotTell(command, answer string) error {
	answer, _, _ = strings.Cut(answer, echoedArguments)
	return fmt.Errorf("the server will not tell whether it keeps acknowledged writes: allow %s, %s (%s)",
		command, howToOptOut, answer)
}

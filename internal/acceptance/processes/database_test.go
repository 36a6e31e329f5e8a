//go:build linux

package processes

import (
	"testing"
	"time"

	"github.com/granary/granary/internal/testserver"
)

// onOwnServer runs a test on each store that has a server, with one to itself.
func onOwnServer(t *testing.T, test func(t *testing.T, server *testserver.Server)) {
	t.Parallel()
	for _, b := range backends {
		if b.start == nil {
			continue
		}
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			server, err := b.start()
			testserver.Need(t, err)
			t.Cleanup(func() { must(t, server.Close()) })
			test(t, server)
		})
	}
}

// The first outages are shorter than a lease, and the last is longer than any
// silence for which a silo is evicted.
func TestKillTheDatabase(t *testing.T) {
	onOwnServer(t, func(t *testing.T, server *testserver.Server) {
		c := startCluster(t, server.URL(), heavy, oneMachine())
		for _, outage := range []time.Duration{0, 0, pastEviction} {
			must(t, server.Kill())
			time.Sleep(outage)
			must(t, server.Restart())
			c.wantEvicted()
		}
		c.stopAndVerify()
		c.wantNoFailedCall()
	})
}

func TestCutConnectionsInMidCommit(t *testing.T) {
	onOwnServer(t, func(t *testing.T, server *testserver.Server) {
		proxy := testserver.NewProxy(t, server.URL())
		c := startCluster(t, proxy.URL(), heavy, oneMachine())
		// Once every ledger is active, the requests that hold these are the commits
		// of state, and heartbeats or reads of membership.
		state, membership := c.settings.Cluster+"\x00s", c.settings.Cluster+"\x00m"
		sprung := func(trap <-chan struct{}) {
			t.Helper()
			select {
			case <-trap:
			case <-time.After(patience):
				t.Fatal("no request met the trap")
			}
		}
		for range 5 {
			sprung(proxy.CutReply(state))
			sprung(proxy.CutReply(state)) // most likely the first one's reading back
			sprung(proxy.CutReply(membership))
			c.awaitWrites()

			sprung(proxy.StallRequest(state))
			proxy.Cut()
			c.awaitWrites()
		}
		c.wantEvicted()
		c.stopAndVerify()
		c.wantNoFailedCall()
	})
}

//go:build linux

package processes

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/granary/granary/internal/testserver"
)

// A network is three namespaces, with a veth pair between each two and no link
// to anything else. In each, the device toN leads to namespace N.
type network struct {
	testing.TB
	machines []machine
}

func newNetwork(tb testing.TB) *network {
	tb.Helper()
	if _, err := exec.LookPath("ip"); err != nil {
		testserver.Unavailable(tb, "this test needs network namespaces: install iproute2 (%v)", err)
	}
	n := &network{TB: tb, machines: separateMachines(tb)}
	prefix := "granary-" + rand.Text()[:8]
	for i := range n.machines {
		m := &n.machines[i]
		m.namespace, m.listen = fmt.Sprint(prefix, "-", i), address(i)+":4100"
		removeAfterwards(tb, m.namespace)
		if err := ip("netns add %s", m.namespace); err != nil {
			testserver.Unavailable(tb, "this test needs network namespaces: run it as root (%v)", err)
		}
		n.ip(i, "link set lo up")
		for j := range i {
			n.ip(i, "link add to%d type veth peer name to%d netns %s", j, i, n.machines[j].namespace)
			bothWays(i, j, func(from, to int) {
				n.ip(from, "address add %s peer %s dev to%d", address(from), address(to), to)
				n.ip(from, "link set to%d up", to)
			})
		}
	}
	return n
}

func address(i int) string { return fmt.Sprint("192.0.2.", i+1) }

func bothWays(i, j int, fn func(from, to int)) {
	fn(i, j)
	fn(j, i)
}

// cut loses every packet between two machines. They are sent to a hardware
// address that nobody has, so unlike with a link that is down, no error shows.
func (n *network) cut(i, j int) {
	bothWays(i, j, func(from, to int) {
		n.ip(from, "neighbour replace %s dev to%d lladdr 02:00:00:00:00:01 nud permanent", address(to), to)
	})
}

func (n *network) heal(i, j int) {
	bothWays(i, j, func(from, to int) { n.ip(from, "neighbour delete %s dev to%d", address(to), to) })
}

func (n *network) ip(i int, format string, args ...any) {
	n.Helper()
	must(n, ip("-netns "+n.machines[i].namespace+" "+format, args...))
}

func ip(format string, args ...any) error {
	cmd := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", cmd, err, output)
	}
	return nil
}

// removeAfterwards leaves a namespace to a shell that waits for a pipe to close,
// so it is removed even if the tests time out, are interrupted or are killed.
func removeAfterwards(tb testing.TB, namespace string) {
	tb.Helper()
	cmd := exec.Command("sh", "-c", `read -r _; [ ! -e "/var/run/netns/$0" ] || ip netns delete "$0"`, namespace)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	pipe, err := cmd.StdinPipe()
	must(tb, err)
	must(tb, cmd.Start())
	tb.Cleanup(func() {
		must(tb, pipe.Close())
		if err := cmd.Wait(); err != nil {
			tb.Errorf("removing network namespace %s: %v", namespace, err)
		}
	})
}

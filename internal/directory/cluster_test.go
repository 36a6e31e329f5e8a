package directory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/internal/bubble"
	"github.com/granary/granary/internal/codec"
	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/membership"
)

// A cluster is real directories over scripted views and a scripted network. It
// fails the test as soon as a grain runs on two live silos.
type cluster struct {
	t     *testing.T
	tasks sync.WaitGroup

	mu      sync.Mutex
	views   []*membership.View // views[n] is view n
	nodes   []*node
	running map[ident.GrainID]*node
	runs    map[ident.GrainID]int // activations so far on live silos
	network func(message) ([]byte, error)
}

// A message is a request on its way.
type message struct {
	request
	ctx      context.Context
	from, to *node
	body     []byte
}

func (m message) deliver() ([]byte, error) { return m.to.Serve(m.ctx, m.from.self, m.body) }

var errNetwork = errors.New("connection lost")

type node struct {
	*Directory
	c *cluster
	// ran numbers its last activation of each grain. The cluster's lock guards it.
	ran map[ident.GrainID]int

	viewMu sync.Mutex
	view   uint64

	tableMu sync.Mutex
	table   map[ident.GrainID]*Claim
	walks   int
}

func simulate(t *testing.T, silos int, script func(*cluster)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		c := &cluster{t: t, views: []*membership.View{{}}, running: map[ident.GrainID]*node{}, runs: map[ident.GrainID]int{}, network: message.deliver}
		defer func() {
			for _, n := range c.nodes {
				n.Close()
			}
			c.tasks.Wait()
		}()
		for range silos {
			c.join()
			c.spread()
		}
		script(c)
	})
}

func siloID(i int) ident.SiloID { return ident.NewSiloID(fmt.Sprintf("silo%03d:1", i), 1) }

func member(i int) membership.Member {
	return membership.Member{ID: siloID(i), Types: map[string][]string{"T": nil}}
}

func grain(i int) ident.GrainID { return ident.GrainID{Type: "T", Key: fmt.Sprint(i)} }

func (c *cluster) latest() *membership.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.views[len(c.views)-1]
}

// change makes the next view, and tells nobody.
func (c *cluster) change(edit func([]membership.Member) []membership.Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.views[len(c.views)-1]
	c.views = append(c.views, &membership.View{Number: last.Number + 1, Members: edit(slices.Clone(last.Members))})
}

// join adds a silo, which has yet to see a view.
func (c *cluster) join() *node {
	c.mu.Lock()
	m, n := member(len(c.nodes)), &node{c: c, ran: map[ident.GrainID]int{}, table: map[ident.GrainID]*Claim{}}
	n.Directory = New(Config{Self: m.ID, Ask: n.ask, Claims: n.walk,
		AtLeast: func(context.Context, uint64) (*membership.View, error) {
			v := c.latest()
			n.see(v)
			return v, nil
		}})
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()
	c.change(func(ms []membership.Member) []membership.Member { return append(ms, m) })
	return n
}

func (c *cluster) drain(n *node) {
	c.change(func(ms []membership.Member) []membership.Member {
		for i := range ms {
			ms[i].Draining = ms[i].Draining || ms[i].ID == n.self
		}
		return ms
	})
}

// evict ends a silo's lease. Its directory goes on until it finds out.
func (c *cluster) evict(n *node) {
	c.change(func(ms []membership.Member) []membership.Member {
		return slices.DeleteFunc(ms, func(m membership.Member) bool { return m.ID == n.self })
	})
}

func (c *cluster) members() []*node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !c.isMember(n) })
}

func (c *cluster) isMember(n *node) bool { return c.views[len(c.views)-1].Member(n.self) != nil }

// spread shows the latest view to the given silos, or to every member.
func (c *cluster) spread(to ...*node) {
	if to == nil {
		to = c.members()
	}
	for _, n := range to {
		n.see(c.latest())
	}
	synctest.Wait()
}

func (c *cluster) route(network func(message) ([]byte, error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.network = network
}

// hold stalls the matching requests until release is called.
func (c *cluster) hold(match func(message) bool) (release func()) {
	gate := make(chan struct{})
	c.route(func(m message) ([]byte, error) {
		if match(m) {
			select {
			case <-gate:
			case <-m.ctx.Done():
				return nil, m.ctx.Err()
			}
		}
		return m.deliver()
	})
	return func() { close(gate); synctest.Wait() }
}

// grainOwned returns a grain whose entry passes between two owners when the
// members change.
func (c *cluster) grainOwned(before, after []membership.Member, from, to ident.SiloID) ident.GrainID {
	c.t.Helper()
	a, b := newRing(before), newRing(after)
	for i := range 100_000 {
		if id := grain(i); a.owner(ident.Hash(id)) == from && b.owner(ident.Hash(id)) == to {
			return id
		}
	}
	c.t.Fatalf("no range passes from %v to %v", from, to)
	return ident.GrainID{}
}

// grainAt returns a grain whose entry is on owner in the latest view.
func (c *cluster) grainAt(owner *node) ident.GrainID {
	return c.grainOwned(c.latest().Members, c.latest().Members, owner.self, owner.self)
}

// audit waits for rest, and compares the entries with the running grains.
func (c *cluster) audit() {
	c.t.Helper()
	c.spread()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Hour)
	defer cancel()
	for _, n := range c.members() {
		if err := errors.Join(n.Settle(ctx), n.Flush(ctx)); err != nil {
			c.t.Fatalf("%v does not come to rest: %v", n.self, err)
		}
	}
	synctest.Wait()
	want, got := map[ident.GrainID]ident.SiloID{}, map[ident.GrainID]ident.SiloID{}
	for _, n := range c.members() {
		for id := range n.table {
			want[id] = n.self
		}
		for i := range n.shards {
			n.shards[i].sweep(func(r record) bool {
				if got[r.Grain] = r.Host; n.Owner(r.Grain) != n.self {
					c.t.Errorf("%v holds the entry of %v, which it does not own", n.self, r.Grain)
				}
				return false
			})
		}
	}
	if !maps.Equal(got, want) {
		maps.DeleteFunc(got, func(id ident.GrainID, host ident.SiloID) bool {
			same := want[id] == host
			if same {
				delete(want, id)
			}
			return same
		})
		c.t.Fatalf("entries without activations: %.500s; activations without entries: %.500s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (n *node) see(v *membership.View) {
	n.viewMu.Lock()
	defer n.viewMu.Unlock()
	if v.Number > n.view {
		n.view = v.Number
		n.OnView(v)
	}
}

func (n *node) ask(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error) {
	req, err := codec.Unmarshal[request](body)
	if err != nil {
		n.c.t.Errorf("undecodable request: %v", err)
	}
	n.c.mu.Lock()
	network, peer := n.c.network, n.c.nodes[slices.IndexFunc(n.c.nodes, func(n *node) bool { return n.self == to })]
	n.c.mu.Unlock()
	answer, err := network(message{req, ctx, n, peer, body})
	if size := max(len(body), len(answer)); size > pieceBytes*5/4 {
		n.c.t.Errorf("a message has %d bytes", size)
	}
	return answer, err
}

func (n *node) walk(yield func(ident.GrainID, *Claim) bool) {
	n.tableMu.Lock()
	n.walks++
	table := maps.Clone(n.table)
	n.tableMu.Unlock()
	time.Sleep(time.Duration(len(table)/1000) * time.Millisecond)
	maps.All(table)(yield)
}

var errBusy = errors.New("the grain is already in the table")

// activate does what a catalog does, and returns the grain's host.
func (n *node) activate(ctx context.Context, id ident.GrainID) (ident.SiloID, error) {
	host, _, err := n.succeed(ctx, id, nil)
	return host, err
}

// succeed is activate, as an heir if there is a bequest.
func (n *node) succeed(ctx context.Context, id ident.GrainID, b *bequest) (ident.SiloID, bool, error) {
	claim := new(Claim)
	n.tableMu.Lock()
	if n.table[id] != nil {
		n.tableMu.Unlock()
		return ident.SiloID{}, false, errBusy
	}
	n.table[id] = claim
	n.tableMu.Unlock()

	return n.run(ctx, id, claim, b)
}

// run registers a claim that is in the table, and takes it out unless it wins.
func (n *node) run(ctx context.Context, id ident.GrainID, claim *Claim, b *bequest) (host ident.SiloID, direct bool, err error) {
	if b == nil {
		host, err = n.Register(ctx, id, claim)
	} else {
		host, direct, err = n.Inherit(ctx, id, claim, b.Token)
	}
	if host != n.self {
		n.deactivate(id)
		return host, direct, err
	}
	n.c.mu.Lock()
	defer n.c.mu.Unlock()
	delete(n.ran, id)
	if n.c.isMember(n) {
		if other := n.c.running[id]; other != nil && n.c.isMember(other) {
			n.c.t.Errorf("%v runs on both %v and %v", id, other.self, n.self)
		}
		if direct && b.runs > 0 && n.c.runs[id] != b.runs {
			n.c.t.Errorf("%v inherited %v directly, after %d other activations", n.self, id, n.c.runs[id]-b.runs)
		}
		n.c.running[id] = n
		n.c.runs[id]++
		n.ran[id] = n.c.runs[id]
	}
	return host, direct, nil
}

// A bequest is a token, and the number of the activation that left it. That is 0
// on a silo that was already evicted, and so ran no turn and has no memory.
type bequest struct {
	Token
	claim *Claim
	runs  int
}

// bequeath ends an activation, and leaves its claim in the table.
func (n *node) bequeath(id ident.GrainID) *bequest {
	n.c.mu.Lock()
	b := &bequest{runs: n.ran[id]}
	if n.c.running[id] == n {
		delete(n.c.running, id)
	}
	n.c.mu.Unlock()
	n.tableMu.Lock()
	defer n.tableMu.Unlock()
	b.claim = n.table[id]
	b.Token = n.Bequeath(id, b.claim)
	return b
}

func (n *node) deactivate(id ident.GrainID) {
	n.c.mu.Lock()
	if n.c.running[id] == n {
		delete(n.c.running, id)
	}
	n.c.mu.Unlock()
	n.tableMu.Lock()
	defer n.tableMu.Unlock()
	n.Unregister(id, n.table[id])
	delete(n.table, id)
}

// expect activates a grain and checks who hosts it.
func (n *node) expect(id ident.GrainID, want *node) {
	n.c.t.Helper()
	ctx, cancel := context.WithTimeout(n.c.t.Context(), time.Minute)
	defer cancel()
	if host, err := n.activate(ctx, id); host != want.self || err != nil {
		n.c.t.Errorf("%v registered %v and got %v, %v; want %v", n.self, id, host, err, want.self)
	}
}

// expectLater is expect in the background. It returns once that is blocked or done.
func (n *node) expectLater(id ident.GrainID, want *node) (done func() bool) {
	ended := make(chan struct{})
	n.c.tasks.Go(func() { defer close(ended); n.expect(id, want) })
	synctest.Wait()
	return func() bool {
		select {
		case <-ended:
			return true
		default:
			return false
		}
	}
}

// populate activates grains all over the cluster, with keys of at least keyBytes.
func (c *cluster) populate(count, keyBytes int) {
	members := c.members()
	var callers sync.WaitGroup
	const width = 256
	for first := range min(width, count) {
		callers.Go(func() {
			for i := first; i < count; i += width {
				n := members[i%len(members)]
				n.expect(ident.GrainID{Type: "P", Key: strings.Repeat("\xff", keyBytes) + fmt.Sprint(i)}, n)
			}
		})
	}
	callers.Wait()
}

package membership

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

var (
	// ErrRefused is what the error of [Config.Ask] matches when the dial was
	// refused, or reached another life at that address.
	ErrRefused = errors.New("connection refused")
	// ErrUnreachable means that a silo could not join because it cannot reach a
	// live member, or that member cannot reach it.
	ErrUnreachable = errors.New("cannot talk with a live member")

	errEvicted = errors.New("the other members evicted this silo")
)

// Config is what a [Node] needs from its silo. The functions must return soon
// after their contexts end, and must not call Leave or Close.
type Config struct {
	// Table is the store's control table.
	Table   store.Table
	Cluster string
	Self    Member
	// Fence deletes a silo's fence, and succeeds if it is already gone. No view
	// drops a silo until this has succeeded.
	Fence func(ctx context.Context, id ident.SiloID) error
	// Ask carries body to the [Node.Serve] of a peer, dialing if need be. The
	// peer may be a joiner, in no view yet. See [ErrRefused].
	Ask func(ctx context.Context, to ident.SiloID, body []byte) ([]byte, error)
	// OnView receives the views that contain Self, one at a time and in order,
	// each before View and AtLeast expose it. Numbers are skipped only after the
	// silo has fallen far behind. It must not block for long.
	OnView func(*View)
	// LockDir is where lock files live, or "" for none. See [DefaultLockDir].
	LockDir string
	// Logger, if nil, discards.
	Logger *slog.Logger
}

// A Node is one life of one silo in its cluster's membership.
//
// Three loops run it: follow reads the log and publishes views, pulse renews
// the lease, and detect drives the detector. See [Observe] for one that only follows.
type Node struct {
	cfg    Config
	log    *slog.Logger
	ledger ledger
	lease  *Lease
	locks  lockDir

	// life ends with the lease, and stops pulse and detect. open ends at Close.
	life, open context.Context
	endLife    context.CancelCauseFunc
	shut       context.CancelFunc
	living     sync.WaitGroup // pulse, and detect with its effects
	tasks      sync.WaitGroup // everything that Close waits for
	ending     sync.Once
	closing    sync.Once
	evicted    chan struct{}

	started atomic.Bool
	// admitted is closed once the log has shown this silo as a member.
	admitted chan struct{}
	// unsettled is the revision that a join of unknown outcome would make.
	unsettled atomic.Uint64
	obstacle  atomic.Pointer[error]

	roster atomic.Pointer[roster] // nil until first read
	view   atomic.Pointer[View]
	sought atomic.Uint64
	report atomic.Pointer[report]

	behind, revised, beaten signal
	suspects                chan ident.SiloID

	mu        sync.Mutex
	nextRead  *reading
	published chan struct{} // closed and replaced at each view
}

// New returns a node that answers its peers but has yet to join them.
func New(cfg Config) *Node {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	n := &Node{
		cfg:       cfg,
		log:       cfg.Logger,
		ledger:    ledger{cfg.Table, keyspace.Membership.Prefix(cfg.Cluster)},
		lease:     newLease(),
		locks:     lockDir{path: cfg.LockDir, cluster: cfg.Cluster},
		evicted:   make(chan struct{}),
		admitted:  make(chan struct{}),
		behind:    make(signal, 1),
		revised:   make(signal, 1),
		beaten:    make(signal, 1),
		suspects:  make(chan ident.SiloID, 256),
		published: make(chan struct{}),
	}
	n.life, n.endLife = context.WithCancelCause(context.Background())
	n.open, n.shut = context.WithCancel(context.Background())
	n.view.Store(new(View))
	n.report.Store(new(report))
	return n
}

// Lease returns the silo's lease, which does not hold before Join.
func (n *Node) Lease() *Lease { return n.lease }

// Evicted is closed when the silo has found its own death, and may rejoin as a
// new node with a new ID. Its lease has ended by then.
func (n *Node) Evicted() <-chan struct{} { return n.evicted }

// StoreClosed reports whether this life ended because the store was closed.
// Then [Node.Evicted] is closed too, but there is nothing to rejoin.
func (n *Node) StoreClosed() bool { return errors.Is(context.Cause(n.life), store.ErrClosed) }

// Suspect notes that a connection to a peer broke or a dial failed. It never
// blocks.
func (n *Node) Suspect(id ident.SiloID) {
	select {
	case n.suspects <- id:
	default: // the peer's neighbours watch it in any case
	}
}

// Close ends the lease, stops the node and releases its lock file. It writes
// nothing to the store: to its peers the silo has crashed.
func (n *Node) Close() {
	n.closing.Do(func() {
		n.end(ErrLeaseEnded)
		n.mu.Lock()
		n.shut()
		n.mu.Unlock()
	})
	n.tasks.Wait()
	// While the silo is still listed, the free file is its peers' proof.
	r := n.roster.Load()
	n.locks.release(n.unsettledIn(r) || r != nil && r.isLive(n.cfg.Self.ID))
}

// end ends this life without announcing it, and reports whether it was first.
func (n *Node) end(cause error) (first bool) {
	n.ending.Do(func() {
		first = true
		n.lease.end()
		n.mu.Lock()
		defer n.mu.Unlock()
		n.endLife(cause)
	})
	return first
}

// die ends this life, for a cause that the silo did not choose.
func (n *Node) die(cause error) {
	if !n.end(cause) || !closed(n.admitted) {
		return
	}
	if errors.Is(cause, store.ErrClosed) {
		close(n.evicted)
		return
	}
	if errors.Is(cause, errEvicted) {
		n.log.Warn("this silo was evicted from its cluster")
		close(n.evicted)
		return
	}
	n.log.Error("this silo is giving up its membership", "error", cause)
	// Nobody may be left to fence this life. And other silos may hold leases that
	// the store has forgotten: rejoining sooner would found a cluster beside them.
	n.spawn(func() {
		ctx, cancel := context.WithTimeout(n.open, outlast(leaseLength))
		defer cancel()
		_ = n.fenceSelf(ctx) // whoever drops this life from a view fences it again
		if <-ctx.Done(); n.open.Err() == nil {
			close(n.evicted)
		}
	})
}

// enter makes Close wait for a call of tasks.Done, unless it is too late.
func (n *Node) enter() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open.Err() != nil {
		return false
	}
	n.tasks.Add(1)
	return true
}

func (n *Node) spawn(task func()) {
	if n.enter() {
		go func() {
			defer n.tasks.Done()
			task()
		}()
	}
}

// A signal wakes one loop. Signals that arrive together count as one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// within returns a context that also ends, with the same cause, when limit does.
func within(ctx, limit context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(limit, func() { cancel(context.Cause(limit)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

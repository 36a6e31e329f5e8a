package postgres

import (
	"context"
	"crypto/tls"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/puddle/v2"

	"github.com/granary/granary/store"
)

// errInterrupted is not [store.ErrClosed], which says that nothing was applied.
var errInterrupted = errors.New("the store was closed before the server answered")

// A pool lends connections, and sees that one which failed is never used again.
// It repeats nothing, and neither does the driver beneath it.
type pool struct {
	conns *pgxpool.Pool
	owned bool
	// prepares is false if the user has told the driver to name no statements.
	prepares bool
	open     context.Context
	shut     context.CancelFunc
}

func newPool(config *pgxpool.Config) (*pool, error) {
	boundWaits(config)
	theirs := config.BeforeClose
	config.BeforeClose = func(c *pgx.Conn) {
		if theirs != nil {
			theirs(c)
		}
		if c.IsClosed() { // by a ping that got no answer
			hangUp(c)
		}
	}
	conns, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	p := borrowPool(conns)
	p.owned = true
	return p, nil
}

func borrowPool(conns *pgxpool.Pool) *pool {
	p := &pool{conns: conns, prepares: conns.Config().ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement}
	p.open, p.shut = context.WithCancel(context.Background())
	return p
}

// use runs fn on a connection, until ctx ends or the pool is closed.
func (p *pool) use(ctx context.Context, fn func(context.Context, *pgx.Conn) error) error {
	if p.open.Err() != nil {
		return store.ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()

	lent, err := p.conns.Acquire(ctx)
	if err != nil {
		if p.open.Err() != nil || errors.Is(err, puddle.ErrClosedPool) {
			return store.ErrClosed
		}
		return err
	}
	defer lent.Release()
	if err = fn(ctx, lent.Conn()); err == nil {
		return nil
	}
	p.discard(ctx, lent)
	if p.open.Err() != nil {
		return errInterrupted
	}
	return err
}

// discard drops a connection after any error. Even a sound one may lead to a
// server that has become a replica, and its successor looks up the host anew.
func (p *pool) discard(ctx context.Context, lent *pgxpool.Conn) {
	c := lent.Conn()
	if !c.IsClosed() {
		_ = c.Close(ctx) // nothing more can be done about it
		return
	}
	hangUp(c)
	if p.owned {
		// The driver is sending a request to cancel, which across a broken network
		// would keep this place in the pool, and Close, waiting for 15 s.
		lent.Hijack()
	}
}

// hangUp spares a broken connection the driver's wait for the server's goodbye.
func hangUp(c *pgx.Conn) {
	socket := c.PgConn().Conn()
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	socket.Close()
}

func (p *pool) close() {
	p.shut()
	if p.owned {
		p.conns.Close()
	}
}

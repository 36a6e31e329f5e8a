package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
)

// The driver prepares each statement on its first use.
type plainPostgres struct{ pool *pgxpool.Pool }

func openPlainPostgres(url string, writers int) (plainStore, error) {
	pool, err := pgxpool.New(context.Background(), fmt.Sprint(url, "&pool_max_conns=", writers))
	return plainPostgres{pool}, err
}

// create also opens every connection, which takes longer than the warm-up.
func (p plainPostgres) create(ctx context.Context, keys []string) error {
	_, err := p.pool.Exec(ctx, `CREATE TABLE documents (key text PRIMARY KEY, version bigint NOT NULL, payload bytea)`)
	if err != nil {
		return err
	}
	if _, err := p.pool.Exec(ctx, `INSERT INTO documents (key, version) SELECT unnest($1::text[]), 0`, keys); err != nil {
		return err
	}
	for range p.pool.Config().MaxConns {
		conn, err := p.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
	}
	return nil
}

func (p plainPostgres) update(ctx context.Context, key string, version int64, payload []byte) (bool, error) {
	tag, err := p.pool.Exec(ctx, `UPDATE documents SET version = version + 1, payload = $1 WHERE key = $2 AND version = $3`,
		payload, key, version)
	return tag.RowsAffected() == 1, err
}

func (p plainPostgres) sumOfVersions(ctx context.Context) (total int64, err error) {
	err = p.pool.QueryRow(ctx, `SELECT sum(version)::bigint FROM documents`).Scan(&total)
	return total, err
}

func (p plainPostgres) Close() error {
	p.pool.Close()
	return nil
}

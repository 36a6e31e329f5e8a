package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// format is the version of the tables and of their routines.
const format = 1

const (
	formatTable  = "granary_format"
	dataTable    = "granary_data"
	controlTable = "granary_control"

	recordColumns = "key bytea, version bigint, value bytea"
	// oldestServer is the first with MERGE.
	oldestServer = 15
)

// establish finds or creates the store, and returns the name of its schema.
func establish(ctx context.Context, p *pool, mustExist bool) (schema string, err error) {
	err = p.use(ctx, func(ctx context.Context, c *pgx.Conn) error {
		if err := checkServer(ctx, c); err != nil {
			return err
		}
		found, err := inspect(ctx, c)
		if err == nil && !found.ready {
			if mustExist {
				return found.whyNotReady(c.Config().Database)
			}
			found, err = install(ctx, c, found)
		}
		schema = found.schema
		return err
	})
	const noSuchDatabase = "3D000"
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == noSuchDatabase {
		return "", absentError{err}
	}
	return schema, err
}

// An absentError matches [fs.ErrNotExist], without speaking of a file.
type absentError struct{ error }

func (e absentError) Unwrap() []error { return []error{e.error, fs.ErrNotExist} }

func checkServer(ctx context.Context, c *pgx.Conn) error {
	var (
		version                  int
		replica, readOnly, syncs bool
	)
	err := c.QueryRow(ctx, `SELECT current_setting('server_version_num')::integer / 10000, pg_is_in_recovery(),
		current_setting('transaction_read_only')::boolean, current_setting('fsync')::boolean`,
		pgx.QueryExecModeExec).Scan(&version, &replica, &readOnly, &syncs)
	switch {
	case err != nil:
		return err
	case version < oldestServer:
		return fmt.Errorf("the server is PostgreSQL %d; Granary needs %d or later", version, oldestServer)
	case replica:
		return errors.New("the server is a read-only replica; connect to the primary")
	case readOnly:
		return errors.New("default_transaction_read_only is on for this connection; Granary must write")
	case !syncs:
		return errors.New("the server runs with fsync = off, so a crash can lose acknowledged writes; turn fsync on")
	}
	return nil
}

// A finding says where the store is or would go.
type finding struct {
	schema string // empty if the search path has none
	exists bool
	ready  bool // it exists, and its routines lead to its own tables
}

func (f finding) whyNotReady(database string) error {
	if f.exists {
		return fmt.Errorf("its schema has been renamed to %q; start a silo on it once, which adapts its routines", f.schema)
	}
	return absentError{fmt.Errorf("database %q has no Granary store on its search_path", database)}
}

// A relation is whatever has the name of one of the store's tables.
type relation struct {
	Schema, Name, Columns     string
	Table, Logged, Accessible bool
	RowSecurity, HasFormat    bool
}

// relationsSQL lists them in the first schema of the search path that has any.
const relationsSQL = `
WITH ours AS (
	SELECT c.*, n.nspname, array_position(current_schemas(false), n.nspname) AS rank
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relname IN ('` + formatTable + `', '` + dataTable + `', '` + controlTable + `'))
SELECT nspname::text, relname::text, coalesce(a.columns, ''), relkind = 'r', relpersistence = 'p',
	(SELECT bool_and(has_table_privilege(ours.oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p),
	row_security_active(oid), coalesce(a.has_format, false)
FROM ours, LATERAL (
	SELECT string_agg(attname || ' ' || format_type(atttypid, NULL), ', ' ORDER BY attnum) AS columns,
		bool_or(attname = 'granary_format') AS has_format
	FROM pg_attribute WHERE attrelid = ours.oid AND attnum > 0 AND NOT attisdropped) a
WHERE rank = (SELECT min(rank) FROM ours) ORDER BY relname`

// inspect looks for the store, changes nothing, and refuses what it must not use.
func inspect(ctx context.Context, c *pgx.Conn) (found finding, err error) {
	rows, _ := c.Query(ctx, relationsSQL, pgx.QueryExecModeExec) // rows carries the error
	relations, err := pgx.CollectRows(rows, pgx.RowToStructByPos[relation])
	if err != nil {
		return found, err
	}
	if len(relations) == 0 {
		err := c.QueryRow(ctx, "SELECT coalesce(current_schema()::text, '')", pgx.QueryExecModeExec).Scan(&found.schema)
		return found, err
	}
	byName := make(map[string]relation)
	for _, r := range relations {
		byName[r.Name] = r
	}
	marker, marked := byName[formatTable]
	if !marked {
		return found, relations[0].foreign()
	}
	if !marker.HasFormat {
		return found, marker.foreign()
	}
	routinesFor, err := readFormat(ctx, c, marker)
	if err != nil {
		return found, err
	}
	for _, name := range []string{dataTable, controlTable} {
		r, ok := byName[name]
		if !ok {
			return found, fmt.Errorf("table %s is missing; restore it", names{marker.Schema, name}.Table())
		}
		if err := r.checkRecords(); err != nil {
			return found, err
		}
	}
	return finding{schema: marker.Schema, exists: true, ready: routinesFor == marker.Schema}, nil
}

// readFormat relies on the one column that every later format must keep.
func readFormat(ctx context.Context, c *pgx.Conn, marker relation) (routinesFor string, err error) {
	var stored int
	err = c.QueryRow(ctx, "SELECT granary_format, coalesce(to_jsonb(f) ->> 'routines_for', '') FROM "+marker.String()+
		" f ORDER BY 1 DESC LIMIT 1", pgx.QueryExecModeExec).Scan(&stored, &routinesFor)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return "", fmt.Errorf("table %v is empty, and should hold the store's format; restore it", marker)
	case err != nil:
		return "", fmt.Errorf("reading its format: %w", err)
	case stored > format:
		return "", fmt.Errorf("it has format %d, and this build reads format %d; upgrade Granary", stored, format)
	case stored < format:
		return "", marker.foreign()
	}
	return routinesFor, nil
}

func (r relation) String() string { return names{r.Schema, r.Name}.Table() }

func (r relation) foreign() error {
	return fmt.Errorf("%v exists and is not part of a Granary store; use another database, or another schema in search_path", r)
}

func (r relation) checkRecords() error {
	switch {
	case !r.Table || r.Columns != recordColumns:
		return r.foreign()
	case !r.Logged:
		return fmt.Errorf("table %v is UNLOGGED, so a crash would empty it; use ALTER TABLE ... SET LOGGED", r)
	case !r.Accessible:
		return fmt.Errorf("this role needs SELECT, INSERT, UPDATE and DELETE on table %v", r)
	case r.RowSecurity:
		return fmt.Errorf("table %v has row-level security, under which hidden records would pass for absent", r)
	}
	return nil
}

func install(ctx context.Context, c *pgx.Conn, found finding) (finding, error) {
	if found.schema == "" {
		return found, errors.New("search_path names no schema that exists and that this role may use")
	}
	write, doing := createScript, "creating its tables"
	if found.exists {
		write, doing = repointScript, "adapting its routines"
	}
	sql, err := write(found.schema)
	if err != nil {
		return found, err
	}
	failure := c.PgConn().Exec(ctx, sql).Close()
	// Losing a race is as good as winning it.
	now, err := inspect(ctx, c)
	switch {
	case now.ready:
		return now, nil
	case failure != nil:
		return found, fmt.Errorf("%s in schema %q: %w", doing, found.schema, failure)
	case err != nil:
		return found, err
	}
	return found, fmt.Errorf("it vanished from schema %q while being created", found.schema)
}

{{/*
The routines of one table. A change here is a change of format.

A group arrives as parallel arrays in key order. Kinds are 0 check, 1 put and
2 delete; conditions are 0 absent, -1 any, or a version; batch -1 is the guards.

Commits are serializable because each locks all its keys until it ends, and free
of deadlocks because all lock in key order. The locks are row locks. They live in
the rows, so unlike advisory locks they cannot run out, and commits that share no
key never wait for each other.
*/}}

{{/* A cached plan outlives the size of table that it was made for, so leave the planner nothing but the index. */}}
{{define "by index"}}
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_material = off
{{end}}

{{/* Checked in every call: behind a pooler or a name, the server can change at any time. */}}
{{define "primary only"}}
	IF pg_is_in_recovery() THEN
		RAISE 'the server is a read-only replica; connect to the primary' USING ERRCODE = 'read_only_sql_transaction';
	END IF;
{{end}}

{{define "until spent"}}LOOP
			RETURN NEXT;
			budget := budget - octet_length(key) - octet_length(value);
			EXIT WHEN budget <= 0;
		END LOOP;{{end}}

{{define "lock first"}}{{.Routine "lock_first"}}(keys, kinds, conditions, versions, vals, batches){{end}}

-- The length of a value is known without fetching it, so those past the budget stay on disk.
CREATE OR REPLACE FUNCTION {{.Routine "get"}}(keys bytea[], budget bigint)
RETURNS TABLE (place bigint, version bigint, value bytea)
LANGUAGE plpgsql STABLE {{template "by index"}} AS {{.Quote}}
BEGIN
	{{template "primary only"}}
	RETURN QUERY SELECT f.place - 1, f.version, f.value FROM (
		SELECT o.place, r.version, r.value,
			sum(octet_length(r.value)) OVER (ORDER BY o.place ROWS UNBOUNDED PRECEDING) AS spent
		FROM unnest(keys) WITH ORDINALITY o (key, place),
			LATERAL (SELECT t.version, t.value FROM {{.Table}} t WHERE t.key = o.key LIMIT 1) r) f
	WHERE f.spent - octet_length(f.value) < budget;
END {{.Quote}};

CREATE OR REPLACE FUNCTION {{.Routine "scan"}}(low bytea, high bytea, backward boolean, most bigint, budget bigint)
RETURNS TABLE (key bytea, version bigint, value bytea)
LANGUAGE plpgsql STABLE {{template "by index"}} SET enable_sort = off AS {{.Quote}}
BEGIN
	{{template "primary only"}}
	IF backward THEN
		FOR key, version, value IN SELECT t.key, t.version, t.value FROM {{.Table}} t
			WHERE t.key >= low AND t.key < high ORDER BY t.key DESC LIMIT most
		{{template "until spent"}}
	ELSE
		FOR key, version, value IN SELECT t.key, t.version, t.value FROM {{.Table}} t
			WHERE t.key >= low AND t.key < high ORDER BY t.key LIMIT most
		{{template "until spent"}}
	END IF;
END {{.Quote}};

-- One pass, for the usual group, in which every condition holds: each write takes
-- its own lock. If any does not go through, all is undone and the result is false.
CREATE OR REPLACE FUNCTION {{.Routine "one_pass"}}(
	keys bytea[], kinds integer[], conditions bigint[], versions bigint[], vals bytea[], check_at integer)
RETURNS boolean
LANGUAGE plpgsql {{template "by index"}} AS {{.Quote}}
DECLARE
	low integer := 1;
	high integer;
	written bigint;
	held boolean := true;
BEGIN
	-- The writes before the check, the check, and the writes after it.
	WHILE held AND low <= cardinality(keys) LOOP
		IF low = check_at THEN
			PERFORM FROM {{.Table}} t WHERE t.key = keys[low] AND t.version = conditions[low] FOR SHARE;
			held := FOUND;
			low := low + 1;
			CONTINUE;
		END IF;
		high := CASE WHEN low < check_at THEN check_at - 1 ELSE cardinality(keys) END;
		-- This is an outer join, so its nested loop follows the order of the arrays.
		MERGE INTO {{.Table}} t
		USING (SELECT unnest(keys[low:high]), unnest(kinds[low:high]), unnest(conditions[low:high]),
			unnest(versions[low:high]), unnest(vals[low:high])) o (key, kind, condition, version, value)
		ON t.key = o.key
		WHEN MATCHED AND o.kind = 1 AND o.condition IN (t.version, -1) THEN UPDATE SET version = o.version, value = o.value
		WHEN MATCHED AND o.kind = 2 AND o.condition IN (t.version, -1) THEN DELETE
		WHEN NOT MATCHED AND o.kind = 1 AND o.condition IN (0, -1) THEN INSERT VALUES (o.key, o.version, o.value);
		GET DIAGNOSTICS written = ROW_COUNT;
		held := written = high - low + 1;
		low := high + 1;
	END LOOP;
	IF NOT held THEN
		RAISE SQLSTATE 'GR001';
	END IF;
	RETURN true;
EXCEPTION WHEN SQLSTATE 'GR001' OR unique_violation THEN
	RETURN false;
END {{.Quote}};

-- Any group: lock, judge, then write. Returns the batches that failed.
CREATE OR REPLACE FUNCTION {{.Routine "lock_first"}}(
	keys bytea[], kinds integer[], conditions bigint[], versions bigint[], vals bytea[], batches integer[])
RETURNS integer[]
LANGUAGE plpgsql {{template "by index"}} AS {{.Quote}}
DECLARE
	failed integer[];
	placeholders bytea[];
BEGIN
	-- A row that exists is locked and not changed. An absent key is locked by a
	-- placeholder of version 0, which no other transaction ever sees.
	WITH placed AS (
		INSERT INTO {{.Table}} AS t SELECT DISTINCT k, 0, ''::bytea FROM unnest(keys) k ORDER BY k
		ON CONFLICT (key) DO UPDATE SET version = t.version WHERE false
		RETURNING t.key)
	SELECT array_agg(key) INTO placeholders FROM placed;

	failed := ARRAY(
		SELECT DISTINCT o.batch
		FROM (SELECT unnest(keys), unnest(conditions), unnest(batches)) o (key, condition, batch)
		WHERE o.condition <> -1 AND o.condition <> (SELECT t.version FROM {{.Table}} t WHERE t.key = o.key));

	IF -1 <> ALL (failed) THEN
		MERGE INTO {{.Table}} t
		USING (SELECT * FROM (SELECT unnest(keys), unnest(kinds), unnest(versions), unnest(vals), unnest(batches))
			o (key, kind, version, value, batch) WHERE o.kind <> 0 AND o.batch NOT IN (SELECT unnest(failed))) o
		ON t.key = o.key
		WHEN MATCHED AND o.kind = 1 THEN UPDATE SET version = o.version, value = o.value
		WHEN MATCHED THEN DELETE
		-- Every key has a row by now. This only makes the join an outer one, driven by the arrays.
		WHEN NOT MATCHED AND o.kind = 1 THEN INSERT VALUES (o.key, o.version, o.value);
	END IF;

	IF placeholders IS NOT NULL THEN
		DELETE FROM {{.Table}} t WHERE t.key = ANY (placeholders) AND t.version = 0;
	END IF;
	RETURN failed;
END {{.Quote}};

-- A procedure, so that it can end its own transaction. It starts once the whole
-- request has arrived and commits before it replies, so no lock ever waits on the
-- client. A function would keep its locks until the client's next message.
--
-- way is 0 to lock first, 1 for one pass, and 2 for a lone write: a check,
-- then a put on an exact version. That is one statement, with no subtransaction.
CREATE OR REPLACE PROCEDURE {{.Routine "commit"}}(
	keys bytea[], kinds integer[], conditions bigint[], versions bigint[], vals bytea[], batches integer[],
	way bigint, check_at bigint, INOUT failed integer[])
LANGUAGE plpgsql AS {{.Quote}}
DECLARE
	began timestamptz := now();
	ignored text; -- an assignment is cheaper than PERFORM
BEGIN
	IF pg_is_in_recovery() OR current_setting('fsync') <> 'on' OR current_setting('transaction_isolation') <> 'read committed' THEN
		{{template "primary only"}}
		IF current_setting('fsync') <> 'on' THEN
			RAISE 'the server runs with fsync = off, so a crash can lose acknowledged writes';
		END IF;
		-- Each statement must see what was committed while it waited for a lock.
		COMMIT;
		SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
	END IF;

	failed := '{}';
	IF way = 2 THEN
		ignored := set_config('enable_seqscan', 'off', true);
		UPDATE {{.Table}} t SET version = versions[2], value = vals[2]
		WHERE t.key = keys[2] AND t.version = conditions[2]
			AND EXISTS (SELECT FROM {{.Table}} c WHERE c.key = keys[1] AND c.version = conditions[1] FOR SHARE);
		IF NOT FOUND THEN
			ROLLBACK AND CHAIN; -- two that both strengthened a shared lock would deadlock
			failed := {{template "lock first" .}};
		END IF;
	ELSIF way = 0 THEN
		failed := {{template "lock first" .}};
	ELSIF NOT {{.Routine "one_pass"}}(keys, kinds, conditions, versions, vals, check_at::integer) THEN
		failed := {{template "lock first" .}};
	END IF;

	IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
		ignored := set_config('synchronous_commit', 'on', true);
	END IF;
	COMMIT;

	-- A timeout that strikes during the wait for a standby ends the wait with only a warning.
	IF current_setting('statement_timeout') <> '0' THEN
		IF clock_timestamp() - began >= current_setting('statement_timeout')::interval THEN
			RAISE 'the commit outlasted statement_timeout, and may not have reached a synchronous standby'
			USING ERRCODE = 'query_canceled';
		END IF;
	END IF;
END {{.Quote}};

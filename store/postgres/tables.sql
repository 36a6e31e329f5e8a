CREATE TABLE {{.Table}} (
	key     bytea PRIMARY KEY,
	version bigint NOT NULL,
	value   bytea NOT NULL
) WITH (
	-- Room for a row's next version on its page, so that a write leaves the index alone.
	fillfactor = 70,
	-- Truncating locks the whole table.
	vacuum_truncate = false
);
-- A long key stays in its row, and the value moves out.
ALTER TABLE {{.Table}} ALTER key SET STORAGE MAIN;

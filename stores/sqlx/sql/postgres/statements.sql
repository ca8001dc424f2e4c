-- name: now
-- Unlike now(), this moves on inside a transaction.
floor(date_part('epoch', statement_timestamp()) * 1000)::bigint

-- name: try_lock
-- An insert waits for another transaction's uncommitted insert of the same id. So each takes this
-- lock first, and inserts only if it got it. It ends with the transaction, which suits a pooler.
pg_try_advisory_xact_lock(
    ('x' || encode(substr(id, 1, 8), 'hex'))::bit(64)::bigint # '{table}'::regclass::oid::bigint
)

-- name: insert
INSERT INTO {table} ({columns})
SELECT {new_row} FROM (SELECT :id AS id) AS wanted WHERE {try_lock}
ON CONFLICT (id) DO NOTHING

-- name: replace
-- Someone may have locked the row since the probe.
UPDATE {table} SET {assignments}
WHERE id = (SELECT id FROM {table} WHERE {as_seen} FOR UPDATE SKIP LOCKED)

-- name: transition
-- The server goes on waiting for a lock after its client has gone, so each call that timed out would
-- leave a backend behind. The limit lasts for this statement, and the engine then sends it again.
UPDATE {table} SET state = :state, ends_at = {now} + :ends_in, result = :result
WHERE id = :id AND owner = :owner AND state = 1 AND ends_at + retention > {now}
  AND (SELECT set_config('lock_timeout', '1s', true)) IS NOT NULL

-- name: purge
-- An array, where a join could make the planner scan the table.
DELETE FROM {table} WHERE id = ANY (ARRAY(
    SELECT id FROM {table} WHERE {expired} ORDER BY purge_after LIMIT :limit FOR UPDATE SKIP LOCKED
))

-- name: reserve
-- Reads each record, and inserts those that are absent, so a replay writes nothing. A claim gets
-- no row back if another is inserting its key or did so after this snapshot, or if its result is
-- too large to share a reply. It then takes a second look alone. State 0 says "inserted".
--
-- Each array is in a subquery to hide its length, or every call would be planned afresh.
WITH wanted AS (
    SELECT * FROM unnest(
        (SELECT $1::bytea[]), (SELECT $2::text[]), (SELECT $3::text[]), (SELECT $4::text[]),
        (SELECT $5::bytea[]), (SELECT $6::bytea[]), (SELECT $7::bigint[]), (SELECT $8::bigint[])
    ) WITH ORDINALITY AS w (id, scope, tenant, request_key, fingerprint, owner, lease, retention, n)
), found AS (
    SELECT n, record.* FROM wanted, LATERAL (
        SELECT {entry}, result FROM {table} WHERE id = wanted.id LIMIT 1
    ) AS record
), inserted AS (
    INSERT INTO {table} ({columns})
    SELECT id, scope, tenant, request_key, fingerprint, 1, owner, 1, 0,
           {now}, {now} + lease, retention, {now} + retention, NULL
    FROM wanted WHERE CASE WHEN n NOT IN (SELECT n FROM found) THEN {try_lock} END
    ON CONFLICT (id) DO NOTHING
    RETURNING id, owner
)
SELECT {entry}, result, n FROM found WHERE result IS NULL OR octet_length(result) <= $9
UNION ALL
SELECT NULL, NULL, 0::smallint, NULL, NULL, NULL, NULL, NULL, NULL, NULL, n
FROM inserted JOIN wanted USING (id, owner)

-- name: reserve_one
-- The same for a lone claim, which would spend longer on setting up the arrays than on its row.
WITH found AS (
    SELECT {entry}, result FROM {table} WHERE id = $1
), inserted AS (
    INSERT INTO {table} ({columns})
    SELECT $1, $2, $3, $4, $5, 1, $6, 1, 0, {now}, {now} + $7, $8, {now} + $8, NULL
    WHERE CASE WHEN NOT EXISTS (SELECT FROM found)
        THEN pg_try_advisory_xact_lock($9 # '{table}'::regclass::oid::bigint) END
    ON CONFLICT (id) DO NOTHING
    RETURNING 1
)
SELECT * FROM found WHERE result IS NULL OR octet_length(result) <= $10
UNION ALL
SELECT NULL, NULL, 0::smallint, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM inserted

-- name: advance_one
-- As `advance`, for a lone call.
UPDATE {table} SET state = $3, ends_at = {now} + $4, result = $5
WHERE id = (
    SELECT id FROM {table} WHERE id = $1 AND owner = $2 AND state = 1 AND ends_at + retention > {now}
    FOR UPDATE SKIP LOCKED
)

-- name: advance
-- Many renewals and completions at once. It passes over locked rows, so it never waits or
-- deadlocks; a call that gets no row back is sent again alone.
--
-- "n + 0 = n" makes the planner expect one row. Expecting more, it would hash the whole table
-- while that is small, and keep the plan as it grows. The ctid saves a second descent of the index,
-- and the id tells partitions apart.
UPDATE {table} AS record
SET state = wanted.state, ends_at = {now} + wanted.ends_in, result = wanted.result
FROM unnest(
    (SELECT $1::bytea[]), (SELECT $2::bytea[]), (SELECT $3::smallint[]), (SELECT $4::bigint[]),
    (SELECT $5::bytea[])
) WITH ORDINALITY AS wanted (id, owner, state, ends_in, result, n), LATERAL (
    SELECT ctid, id FROM {table}
    WHERE id = wanted.id AND owner = wanted.owner AND state = 1 AND ends_at + retention > {now}
    LIMIT 1 FOR UPDATE SKIP LOCKED
) AS held
WHERE record.ctid = held.ctid AND record.id = held.id AND n + 0 = n
RETURNING n

-- name: create_schema
-- IF NOT EXISTS would need the right to create schemas even when this one is there.
DO $$ BEGIN
    IF '{schema}' <> '' AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
        EXECUTE format('CREATE SCHEMA %I', '{schema}');
    END IF;
END $$

-- name: has_primary_key
SELECT EXISTS (
    SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = '{table}'::regclass AND attname = 'id'
      AND indisunique AND indisvalid AND indnkeyatts = 1 AND indpred IS NULL
)

-- name: is_logged
SELECT bool_and(relpersistence = 'p') FROM pg_class
WHERE oid = '{table}'::regclass OR oid IN (SELECT relid FROM pg_partition_tree('{table}'::regclass))

-- name: now
-- Unlike now(), this moves on inside a transaction.
floor(date_part('epoch', statement_timestamp()) * 1000)::bigint

-- name: table_number
'{table}'::regclass::oid::bigint

-- name: key_lock
-- An insert waits for another transaction's uncommitted write of the same id. So each takes this
-- advisory lock first, and inserts only if it got it. It ends with the transaction, which suits a pooler.
(:key_number) # {table_number}

-- name: insert
INSERT INTO {table} ({columns}) SELECT {new_row} WHERE pg_try_advisory_xact_lock({key_lock})
ON CONFLICT (id) DO NOTHING

-- name: replace
-- Someone may have locked the row since the probe.
UPDATE {table} SET {assignments}
WHERE id = (SELECT id FROM {table} WHERE {as_seen} FOR UPDATE SKIP LOCKED)

-- name: change
-- The server goes on waiting for a lock after its client has gone, so each call that timed out would
-- leave a backend behind. The limit lasts for this statement, and the engine then sends it again.
UPDATE {table} SET {changes} WHERE id = :id AND {may_change} AND {live}
  AND (SELECT set_config('lock_timeout', '1s', true)) IS NOT NULL

-- name: is_whole
-- The setting lasts only as long as the transaction that the library began.
current_setting('idempotency.shared', true) = 'on'

-- name: check_is_whole
SELECT 1 WHERE {is_whole}

-- name: check_is_open
-- A savepoint is refused outside a transaction block.
SAVEPOINT idempotency_open; RELEASE SAVEPOINT idempotency_open

-- name: change_held
-- The handler has finished, and what follows on its steps and its job is planned afresh. The
-- connection is the application's, so it never runs `forget_plans`.
UPDATE {table} SET {changes} WHERE id = :id AND {held} AND {is_whole}
  AND (SELECT set_config('plan_cache_mode', 'force_custom_plan', true)) IS NOT NULL

-- name: locking
-- It takes the inserts' lock too, but only for the owner.
UPDATE {table} SET {parking} WHERE id = :id AND CASE WHEN owner = :owner AND state = 1
    THEN pg_advisory_xact_lock({key_lock}) IS NOT NULL END

-- name: fail_unless_held
-- The lock is sent with BEGIN, whose rows nobody reads, so it must fail if it matches no row.
SELECT CAST(CASE count(*) WHEN 0 THEN 'the idempotency key was taken over' END AS integer) FROM held

-- name: lock
WITH held AS ({locking} RETURNING 1) {fail_unless_held}

-- name: find_place
-- Under SERIALIZABLE, a lookup in an index conflicts with whoever then adds to that page of it, as
-- each change of a record's state does. So such a transaction finds its record before it begins.
BEGIN ISOLATION LEVEL READ COMMITTED;
SELECT set_config('idempotency.place', COALESCE((SELECT ctid::text FROM {table} WHERE id = :id), '(0,0)'), false);
COMMIT

-- name: is_at_place
ctid = current_setting('idempotency.place')::tid

-- name: lock_at_place
WITH held AS ({locking} AND {is_at_place} RETURNING set_config('idempotency.place', ctid::text, true))
{fail_unless_held}

-- name: change_at_place
{change_held} AND {is_at_place}

-- name: reserve_key
-- It is sent with BEGIN, whose rows nobody reads, so it leaves its answer in a setting. At a stricter
-- level the transaction would keep this statement's snapshot, which is older than the lock.
SELECT set_config('idempotency.reserved', CASE WHEN current_setting('transaction_isolation') LIKE 'read %'
    THEN pg_try_advisory_xact_lock({key_lock})::text ELSE 'never' END, true),
    set_config('idempotency.seqscan', current_setting('enable_seqscan'), true)

-- name: prefer_index
-- The application's connection keeps its plan for `reservation`, even one made for a nearly empty table.
SET LOCAL enable_seqscan = off

-- name: reservation
-- It also undoes `prefer_index`, before the handler has the connection.
SELECT CASE current_setting('idempotency.reserved')
    WHEN 'true' THEN EXISTS (SELECT FROM {table} WHERE id = :id)::integer WHEN 'false' THEN 1 ELSE 2 END::bigint,
    length(set_config('enable_seqscan', current_setting('idempotency.seqscan'), true))::bigint

-- name: insert_reserved
INSERT INTO {table} ({columns}) SELECT {new_row} WHERE {is_whole}

-- name: await_insert
SELECT pg_advisory_xact_lock({key_lock})

-- name: name_session
-- For a transaction that begins without its key's lock. The id is random.
SELECT pg_try_advisory_xact_lock({key_lock})

-- name: is_blocked
-- A session is known by the advisory lock that its transaction took as it began.
WITH RECURSIVE sessions AS (
    SELECT pid, (classid::bigint << 32 | objid::bigint) # {table_number} AS number FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND granted
), blockers (pid) AS (
    SELECT unnest(pg_blocking_pids(pid)) FROM sessions WHERE number = :waiter
    UNION SELECT unnest(pg_blocking_pids(pid)) FROM blockers
)
SELECT 1 FROM blockers JOIN sessions USING (pid) WHERE number = :holder

-- name: forget_plans
-- A statement that is planned while its table is a page or two scans it, however it is written, and
-- the server keeps that plan until the next ANALYZE. A new plan goes by the table's real size.
DISCARD PLANS

-- name: begin_own
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '1s'

-- name: commit_own
COMMIT

-- name: roll_back_own
ROLLBACK

-- name: list
-- If the planner expects few rows to pass, it reads them all and sorts them. It has no statistics
-- for a CASE or for the value of a subquery, and so expects many and follows the index.
SELECT {listed} FROM {table}
WHERE id > (SELECT :after) AND CASE WHEN {filters} THEN true END
ORDER BY id LIMIT :limit

-- name: has_open_index
-- It is known by its condition, since partitioning the table gives it another name.
SELECT 1 FROM pg_index
WHERE indrelid = to_regclass('{table}') AND indisvalid AND pg_get_expr(indpred, indrelid) LIKE '%recovering%'

-- name: is_unsafe_to_lock
-- However small the table, a plain build would queue behind an open transaction, and every write behind it.
SELECT 1

-- name: online_index_1
-- A concurrent build that was interrupted leaves an invalid index.
DROP INDEX CONCURRENTLY IF EXISTS {schema_open_index}

-- name: online_index_2
CREATE INDEX CONCURRENTLY IF NOT EXISTS {open_index} ON {table} (id) WHERE {is_open}

-- name: list_open
SELECT {listed} FROM {table}
WHERE id > (SELECT :after) AND {is_open} AND CASE WHEN {filters} THEN true END
ORDER BY id LIMIT (SELECT :limit)

-- name: ids
-- They are an array, where a join could make the planner scan the table.
ANY (ARRAY(SELECT decode(call ->> 0, 'hex') FROM json_array_elements(CAST(:calls::text AS json)) AS call))

-- name: postpone_many
UPDATE {table} {postponing} WHERE id = {ids}

-- name: delete_locked_many
DELETE FROM {table} WHERE id = {ids}

-- name: delete_steps_many
DELETE FROM {steps} WHERE record_id = {ids}

-- name: delete_job_many
DELETE FROM {jobs} WHERE record_id = {ids}

-- name: lock_expired
-- Planned as `list` is.
SELECT {entry}, NULL, scope, tenant, request_key, id FROM {table}
WHERE purge_after <= (SELECT {now}) AND CASE WHEN {needs_care} THEN true END
ORDER BY purge_after LIMIT :limit FOR UPDATE SKIP LOCKED

-- name: is_due
-- The planner takes a range whose bound it cannot see to be narrow, and so uses the index.
lane = :lane AND due_at BETWEEN (SELECT :due_from) AND {now}

-- name: is_parked
lane = :lane AND due_at BETWEEN (SELECT {never}) AND {never}

-- name: next_lane
-- MIN reads the whole index if the table was last seen empty.
SELECT (SELECT lane FROM {jobs} WHERE lane > :lane ORDER BY lane LIMIT 1)

-- name: or_replace_step
ON CONFLICT (record_id, life, name)
DO UPDATE SET recorded_at = excluded.recorded_at, payload = excluded.payload

-- name: put_step
{new_step} {or_replace_step}

-- name: or_replace_job
ON CONFLICT (record_id) DO UPDATE SET life = excluded.life, lane = excluded.lane,
kind = excluded.kind, baseline = excluded.baseline, due_at = excluded.due_at, payload = excluded.payload

-- name: put_job
{new_job} {or_replace_job}

-- name: take
-- As `lock_due`, for every lane at once. Putting a job off only saves work, so the commit does not
-- wait for the disk.
--
-- The jobs are put in order before the join, or a plan for small tables would look up the record
-- of each that is due. Their limit is none, but makes the planner follow the index. A job is locked
-- only as the join asks for it.
WITH due AS (
    SELECT job.* FROM unnest(string_to_array(:lane, chr(10))) AS line,
    string_to_array(line, chr(9)) AS want, LATERAL (
        SELECT * FROM (
            SELECT * FROM {jobs}
            WHERE lane = want[1] AND due_at >= want[3]::bigint AND due_at <= {now}
            ORDER BY due_at LIMIT (SELECT NULL::bigint) FOR UPDATE SKIP LOCKED
        ) AS queued, LATERAL (
            SELECT * FROM {table} WHERE {its_record} AND {live} LIMIT 1 FOR SHARE SKIP LOCKED
        ) AS owned
        LIMIT want[2]::bigint
    ) AS job
    WHERE (SELECT set_config('synchronous_commit', 'off', true)) IS NOT NULL
), put_off AS (
    UPDATE {jobs} SET due_at = {due_at}
    WHERE record_id = ANY (ARRAY(SELECT record_id FROM due)) AND EXISTS (SELECT FROM due)
)
SELECT {queued} FROM due ORDER BY due_at

-- name: places
-- The planner has no statistics for the value of a subquery, and so expects few rows.
SELECT seq FROM {lines} WHERE command_id = (SELECT :command) AND CASE WHEN entity_id = :id THEN true END

-- name: front
-- With a limit that it cannot see, the planner follows the index however short it takes the line to be.
SELECT command_id FROM {lines} WHERE entity_id = :id ORDER BY seq LIMIT (SELECT :limit)

-- name: create_schema
-- IF NOT EXISTS would need the right to create schemas even when this one is there.
DO $$ BEGIN
    IF '{schema}' <> '' AND NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
        EXECUTE format('CREATE SCHEMA %I', '{schema}');
    END IF;
END $$

-- name: describe_session
SELECT concat_ws(' ', current_user, current_setting('search_path'), current_setting('synchronous_commit'))

-- name: session_number
SELECT pg_backend_pid()::bigint

-- name: is_renamed
-- A pooler that tracks statements gives them names of its own, in place of sqlx's or tokio-postgres's.
SELECT CAST(:limit AS bigint) FROM pg_prepared_statements
WHERE statement = current_query() AND name !~ '^(sqlx_s_|s)[0-9]+$'

-- name: is_genuine
-- A look-alike may grant an advisory lock that locks nothing.
SELECT CASE WHEN version() !~ '^PostgreSQL' OR version() ~ '-YB-|Redshift|Greenplum' THEN 0
    WHEN pg_try_advisory_xact_lock((random() * 1e18)::bigint)
    THEN (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) END

-- name: has_primary_key
SELECT count(*) FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
WHERE indrelid = '{table}'::regclass AND attname = 'id'
  AND indisunique AND indisvalid AND indnkeyatts = 1 AND indpred IS NULL

-- name: is_logged
SELECT bool_and(relpersistence = 'p')::integer FROM pg_class
WHERE oid IN ('{table}'::regclass, to_regclass('{steps}'), to_regclass('{jobs}'), to_regclass('{lines}'))
   OR oid IN (SELECT relid FROM pg_partition_tree('{table}'::regclass))

-- name: is_synced
-- Neon and Aurora make each commit durable on other machines, whatever fsync says.
SELECT (current_setting('fsync', true) <> 'off' OR to_regproc('aurora_version') IS NOT NULL
    OR COALESCE(current_setting('neon.timeline_id', true), '') <> '')::integer

-- name: commit_waits_for_disk
SELECT (current_setting('synchronous_commit', true) <> 'off')::integer

-- name: commit_waits_for_standby
SELECT (current_setting('synchronous_commit') <> 'local'
    OR current_setting('synchronous_standby_names') = '')::integer

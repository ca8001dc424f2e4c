-- name: now
CAST(round(unixepoch('subsec') * 1000) AS INTEGER)

-- name: probe
-- A write that changes nothing, but has to wait for any transaction of another process.
UPDATE {table} SET state = state WHERE {as_seen}

-- name: lock
-- BEGIN IMMEDIATE has already locked everything, and the handler is not able to commit.
SELECT 1 FROM {table} WHERE id = :id AND owner = :owner AND state = 1

-- name: save_start
SAVEPOINT idempotency_start; SAVEPOINT idempotency_whole

-- name: undo_start
ROLLBACK TO SAVEPOINT idempotency_start; SAVEPOINT idempotency_whole

-- name: check_is_whole
-- A savepoint lasts only as long as its transaction.
RELEASE SAVEPOINT idempotency_whole; SAVEPOINT idempotency_whole

-- name: await_row
{read}

-- name: begin_own
BEGIN IMMEDIATE

-- name: commit_own
COMMIT

-- name: roll_back_own
ROLLBACK

-- name: has_open_index
SELECT 1 FROM pragma_index_list('{name}') WHERE name = '{name}_open'

-- name: is_unsafe_to_lock
SELECT 1 FROM {table} LIMIT 1 OFFSET 500000

-- name: list_open
SELECT {listed} FROM {table} INDEXED BY {open_index}
WHERE id > :after AND {is_open} AND {filters} ORDER BY id LIMIT :limit

-- name: lock_expired
SELECT {entry}, NULL, scope, tenant, request_key, id FROM {table} WHERE {needs_care}
ORDER BY purge_after LIMIT :limit

-- name: or_replace_step
ON CONFLICT DO UPDATE SET recorded_at = excluded.recorded_at, payload = excluded.payload

-- name: put_step
{new_step} {or_replace_step}

-- name: or_replace_job
ON CONFLICT DO UPDATE SET life = excluded.life, lane = excluded.lane, kind = excluded.kind,
baseline = excluded.baseline, due_at = excluded.due_at, payload = excluded.payload

-- name: put_job
{new_job} {or_replace_job}

-- name: jobs_by_lane
{jobs} INDEXED BY {due_index}

-- name: jobs_by_id
-- After an ANALYZE that found a table nearly empty, the planner would scan it for ever.
{jobs} INDEXED BY "sqlite_autoindex_{name}_jobs_1"

-- name: steps_by_id
{steps} INDEXED BY "sqlite_autoindex_{name}_steps_1"

-- name: load_steps
-- CROSS JOIN fixes the order in which the tables are read.
SELECT name, payload, recorded_at FROM {table} CROSS JOIN {steps_by_id} ON {its_record}
WHERE id = :id AND {live} ORDER BY seq

-- name: delete_steps
DELETE FROM {steps_by_id} WHERE record_id = :id

-- name: delete_orphan_steps
DELETE FROM {steps_by_id} WHERE record_id = :id AND life = :created_at

-- name: peek
SELECT {queued} FROM {table} CROSS JOIN {jobs_by_id} ON {its_record} WHERE id = :id AND {live}

-- name: lock_due
SELECT {queued} FROM {jobs_by_lane} CROSS JOIN {table} ON {its_record} WHERE {is_due} AND {live}
ORDER BY due_at LIMIT :limit

-- name: places
SELECT seq FROM {lines} INDEXED BY {place_index} WHERE {is_its_place}

-- name: front
SELECT command_id FROM {lines} INDEXED BY {line_index} WHERE entity_id = :id ORDER BY seq LIMIT :limit

-- name: leave_line
-- The highest number is used again once its row is gone.
DELETE FROM {lines} WHERE seq = :seq AND {is_its_place}

-- name: has_primary_key
SELECT COALESCE(group_concat(name) = 'id', 0) FROM pragma_table_info('{name}') WHERE pk > 0

-- name: is_in_a_file
SELECT file <> '' FROM pragma_database_list WHERE name = 'main'

-- name: is_journal_on_disk
SELECT journal_mode NOT IN ('off', 'memory') OR NOT ({is_in_a_file}) FROM pragma_journal_mode

-- name: lets_readers_pass
SELECT journal_mode IN ('wal', 'off', 'memory') FROM pragma_journal_mode

-- name: is_synced
SELECT synchronous >= 2 OR NOT ({is_in_a_file}) FROM pragma_synchronous

-- name: now
-- UNIX_TIMESTAMP(NOW(3)) goes through the session's time zone, and is ambiguous for an hour a year.
(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6)) DIV 1000)

-- name: read_latest
-- Only a locking read sees past a REPEATABLE READ snapshot, and waits for what is uncommitted.
{read} LOCK IN SHARE MODE

-- name: get_latest
{get} LOCK IN SHARE MODE

-- name: peek_latest
{peek} LOCK IN SHARE MODE

-- name: has_binlog
-- MariaDB 12.3 can keep the log inside InnoDB, which then commits as it does with none.
(@@log_bin = 1 AND @@sql_log_bin = 1 /*M!120300 AND COALESCE(@@binlog_storage_engine, '') = '' */)

-- name: shows_commits_early
-- A synced binary log is on disk before InnoDB shows a commit. A replica is read only by operators.
SELECT 1 FROM DUAL
WHERE NOT ({has_binlog} AND @@sync_binlog = 1) AND @@read_only = 0 AND @@innodb_read_only = 0

-- name: save_start
-- Until now the transaction has waited only briefly for a lock.
SET @@session.innodb_lock_wait_timeout = @idempotency_lock_limit;
SAVEPOINT idempotency_start; SAVEPOINT idempotency_whole

-- name: undo_start
ROLLBACK TO SAVEPOINT idempotency_start; SAVEPOINT idempotency_whole

-- name: check_is_whole
-- A savepoint lasts only as long as its transaction.
RELEASE SAVEPOINT idempotency_whole; SAVEPOINT idempotency_whole

-- name: check_is_open
-- Outside a transaction the savepoint is gone at once, so its release fails.
SAVEPOINT idempotency_open; RELEASE SAVEPOINT idempotency_open

-- name: endings
-- It counts the statements that end a transaction, and not what the server rolls back by itself.
SHOW SESSION STATUS WHERE Variable_name IN ('Com_begin', 'Com_commit', 'Com_rollback')

-- name: is_blocked
SELECT 1 FROM information_schema.innodb_lock_waits
JOIN information_schema.innodb_trx AS waiting ON waiting.trx_id = requesting_trx_id
JOIN information_schema.innodb_trx AS holding ON holding.trx_id = blocking_trx_id
WHERE waiting.trx_mysql_thread_id = :waiter AND holding.trx_mysql_thread_id = :holder

-- name: is_blocked_otherwise
-- MySQL has moved the table that MariaDB still has.
SELECT 1 FROM performance_schema.data_lock_waits
JOIN information_schema.innodb_trx AS waiting ON waiting.trx_id = requesting_engine_transaction_id
JOIN information_schema.innodb_trx AS holding ON holding.trx_id = blocking_engine_transaction_id
WHERE waiting.trx_mysql_thread_id = :waiter AND holding.trx_mysql_thread_id = :holder

-- name: begin_own
SET @@session.wait_timeout = 30; START TRANSACTION

-- name: commit_own
COMMIT; SET @@session.wait_timeout = DEFAULT

-- name: roll_back_own
ROLLBACK; SET @@session.wait_timeout = DEFAULT

-- name: has_open_index
SELECT 1 FROM information_schema.statistics
WHERE table_schema = COALESCE(NULLIF('{schema}', ''), DATABASE()) AND table_name = '{name}' AND index_name = '{name}_open'

-- name: is_unsafe_to_lock
-- Copying this many rows takes about a third of a second.
SELECT 1 FROM {table} LIMIT 1 OFFSET 20000

-- name: online_index_1
-- MySQL adds a virtual column without a copy. MariaDB needs a stored one, and before 11.2 it refuses to
-- add that with no lock.
ALTER TABLE {table} ADD COLUMN open_id VARBINARY(32) AS (IF({is_open}, id, NULL)) /*M! STORED */, LOCK = NONE

-- name: online_index_2
ALTER TABLE {table} ADD INDEX {open_index} (open_id), LOCK = NONE

-- name: list_open
SELECT {listed} FROM {table} FORCE INDEX ({open_index})
WHERE open_id > :after AND {filters} ORDER BY open_id LIMIT :limit

-- name: lock_expired
-- The hint keeps a small table from being scanned, which would lock every row.
SELECT {entry}, NULL, scope, tenant, request_key, id FROM {table} FORCE INDEX ({index})
WHERE {needs_care} ORDER BY purge_after LIMIT :limit FOR UPDATE SKIP LOCKED

-- name: or_replace_step
ON DUPLICATE KEY UPDATE recorded_at = VALUES(recorded_at), payload = VALUES(payload)

-- name: put_step
{new_step} {or_replace_step}

-- name: insert_step
-- A connection that counts only changed rows gets 0 for a resend.
{put_step}

-- name: or_replace_job
ON DUPLICATE KEY UPDATE life = VALUES(life), lane = VALUES(lane), kind = VALUES(kind),
baseline = VALUES(baseline), due_at = VALUES(due_at), payload = VALUES(payload)

-- name: put_job
{new_job} {or_replace_job}

-- name: insert_job
{put_job}

-- name: jobs_by_lane
{jobs} FORCE INDEX ({due_index})

-- name: any_due
-- It selects a column that the index lacks. MySQL would read the whole of an index that had them
-- all, if it took the table to be nearly empty.
SELECT kind FROM {jobs_by_lane} WHERE {is_due} LIMIT 1

-- name: lock_due
SELECT {queued} FROM {jobs_by_lane}
STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON {its_record} WHERE {is_due} AND {live}
ORDER BY due_at LIMIT :limit FOR UPDATE SKIP LOCKED

-- name: places
SELECT seq FROM {lines} FORCE INDEX ({place_index}) WHERE {is_its_place}

-- name: front
SELECT command_id FROM {lines} FORCE INDEX ({line_index}) WHERE entity_id = :id ORDER BY seq LIMIT :limit

-- name: leave_line
DELETE FROM {lines} WHERE seq = :seq

-- name: these_tables
table_schema = COALESCE(NULLIF('{schema}', ''), DATABASE())
AND table_name IN ('{name}', '{name}_steps', '{name}_jobs', '{name}_lines')

-- name: is_genuine
-- A look-alike calls its tables InnoDB, but has no such plugin. A proxy shows its shards' plugins.
SELECT EXISTS (SELECT 1 FROM information_schema.plugins WHERE plugin_name = 'InnoDB')
AND LOWER(VERSION()) NOT REGEXP 'tidb|vitess|oceanbase'

-- name: has_primary_key
SELECT EXISTS (
    SELECT 1 FROM information_schema.statistics
    WHERE {these_tables} AND table_name = '{name}' AND non_unique = 0
    GROUP BY index_name HAVING COUNT(*) = 1 AND MIN(column_name) = 'id' AND MIN(sub_part) IS NULL
)

-- name: is_innodb
SELECT MIN(engine = 'InnoDB') FROM information_schema.tables WHERE {these_tables}

-- name: is_flushed
-- 3 is MariaDB's, and flushes more.
SELECT @@innodb_flush_log_at_trx_commit IN (1, 3)

-- name: is_recoverable
-- With a binary log InnoDB flushes only as it prepares, and after a crash it rolls back whatever
-- that log lacks. At 3 it flushes the commit too.
SELECT NOT {has_binlog} OR @@sync_binlog = 1 OR @@innodb_flush_log_at_trx_commit = 3

-- name: is_binlog_complete
-- The case that `is_recoverable` lets pass.
SELECT NOT {has_binlog} OR @@sync_binlog = 1 OR @@innodb_flush_log_at_trx_commit <> 3

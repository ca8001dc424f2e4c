-- The statements of the protocol, in standard SQL. A dialect's own file replaces any of them.
--
-- In braces are the tables' names, the dialect's clock and the sections named below. States are
-- 1 running, 2 released, 3 abandoned, 4 completed and 5 parked. Times are milliseconds since the
-- Unix epoch. A number that is bound as -1 is not given.

-- name: kept
-- What is added to the retention of a record that must not expire.
35184372088832

-- name: own_retention
CASE WHEN retention >= {kept} THEN retention - {kept} ELSE retention END

-- name: entry
-- What every read starts with: the clock, then the record without its result.
{now}, fingerprint, state, owner, attempt, recovering, created_at, ends_at, retention

-- name: record
{entry}, result, scope, tenant, request_key

-- name: columns
id, scope, tenant, request_key, fingerprint, state, owner, attempt, recovering,
created_at, ends_at, retention, purge_after, result

-- name: new_row
-- purge_after is never later than the expiry. It does not change when the attempt ends, so a
-- completion writes to no index.
:id, :scope, :tenant, :request_key, :fingerprint, :state, :owner, :attempt, :flags,
{now}, {now} + :ends_in, :retention, {now} + :purge_in, :result

-- name: assignments
fingerprint = :fingerprint, state = :state, owner = :owner, attempt = :attempt,
recovering = :flags, created_at = :created_at,
ends_at = CASE WHEN :ends_at < 0 THEN {now} + :ends_in ELSE :ends_at END,
retention = :retention, purge_after = :purge_after, result = :result

-- name: as_seen
-- Every write changes one of these, and owners never repeat.
id = :id AND owner = :seen_owner AND state = :seen_state AND ends_at = :seen_ends_at
AND recovering = :seen_flags

-- name: live
ends_at + retention > {now}

-- name: read
-- It must not wait for a row lock.
SELECT {entry}, result FROM {table} WHERE id = :id

-- name: read_latest
-- The second look inside a caller's transaction, which must see what is committed now.
{read}

-- name: get
SELECT {record} FROM {table} WHERE id = :id

-- name: get_latest
{get}

-- name: insert
-- The primary key picks the winner. A loser affects no row, or fails as a duplicate.
INSERT INTO {table} ({columns}) VALUES ({new_row})

-- name: probe
-- A row comes back only if the record is as it was seen and no transaction holds it.
SELECT 1 FROM {table} WHERE {as_seen} FOR UPDATE SKIP LOCKED

-- name: replace
UPDATE {table} SET {assignments} WHERE {as_seen}

-- name: resume
-- A worker's claim, which is decided on the entry that the worker was given and not on a new read.
UPDATE {table} SET {assignments}
WHERE {as_seen} AND retention = :seen_retention

-- name: revive
-- Gives a record that was written as expired its real marks and retention.
UPDATE {table} SET recovering = :flags, retention = :retention, purge_after = created_at + :purge_in
WHERE id = :id

-- name: delete
DELETE FROM {table} WHERE {as_seen}

-- name: new_flags
(recovering & :kept_flags) | :flags

-- name: changes
-- `recovering` comes last, because MySQL lets an assignment see those before it.
state = :state, ends_at = {now} + :ends_in, result = :result,
purge_after = CASE WHEN :keeps = 0 AND purge_after > {now} + {own_retention}
    THEN {now} + {own_retention} ELSE purge_after END,
retention = CASE WHEN :keeps = 1 THEN {own_retention} + {kept}
    WHEN :keeps = 0 OR recovering >= 128 THEN {own_retention} ELSE retention END,
recovering = {new_flags}

-- name: may_change
-- A record that `lock` has left parked can only be parked again, with its proper marks.
owner = :owner AND (state = 1 OR (recovering >= 64 AND :state = 5))

-- name: change
-- Renews a lease or ends an attempt. It must wait for a row lock of the same owner.
UPDATE {table} SET {changes} WHERE id = :id AND {may_change} AND {live}

-- name: held
owner = :owner AND (state = 1 OR recovering >= 64)

-- name: change_held
-- Inside a transaction the row lock stands in for the lease, so the times may be long past.
UPDATE {table} SET {changes} WHERE id = :id AND {held}

-- name: change_enlisted
-- The same in a caller's transaction, which a dialect cannot know by any mark of the library's.
UPDATE {table} SET {changes} WHERE id = :id AND {held}

-- name: parking
-- The flag 64 says that a transaction parked the record, and 128 that this is why it is kept.
state = 5, ends_at = {now},
recovering = recovering + CASE WHEN retention < {kept} THEN 192 ELSE 64 END,
retention = CASE WHEN retention < {kept} THEN retention + {kept} ELSE retention END

-- name: lock
-- Locks the record by parking it, which `change_held` undoes. Nobody sees that unless the handler's
-- own SQL commits, and then the key is parked by the very commit that keeps the handler's writes.
UPDATE {table} SET {parking} WHERE id = :id AND owner = :owner AND state = 1

-- name: save_start
SAVEPOINT idempotency_start

-- name: undo_start
ROLLBACK TO SAVEPOINT idempotency_start

-- name: save_run
SAVEPOINT idempotency_run

-- name: undo_run
ROLLBACK TO SAVEPOINT idempotency_run

-- name: await_insert
-- Waits for a transaction that has inserted the record. It is always rolled back.
{insert}

-- name: await_row
SELECT 1 FROM {table} WHERE id = :id FOR UPDATE

-- name: is_open
-- The record is running, in doubt or parked, or is otherwise unresolved, or waits for a worker.
(state NOT IN (2, 4) OR (state = 2 AND recovering NOT IN (0, 4)) OR (state = 4 AND recovering NOT IN (0, 1, 4, 5)))

-- name: filters
(:scope IS NULL OR scope = :scope) AND (:tenant IS NULL OR tenant = :tenant)
    AND (:request_key IS NULL OR request_key = :request_key) AND (:only_open = 0 OR {is_open})

-- name: listed
{entry}, NULL, scope, tenant, request_key

-- name: list
SELECT {listed} FROM {table} WHERE id > :after AND {filters} ORDER BY id LIMIT :limit

-- name: expired
purge_after <= {now} AND ends_at + retention <= {now}

-- name: notable
-- The record may be unresolved, or have steps or a job.
(state IN (1, 3, 5) OR recovering <> 0)

-- name: needs_care
-- It has expired, or it must not expire and is in the way of every purge.
purge_after <= {now} AND (retention >= {kept} OR ends_at + retention <= {now})

-- name: postponing
-- The write that lets the record expire brings this back.
SET purge_after = ends_at + retention

-- name: postpone
UPDATE {table} {postponing} WHERE id = :id

-- name: lock_expired
-- The lock keeps each row expired until it is deleted, and rows in use are left for later.
SELECT {entry}, NULL, scope, tenant, request_key, id FROM {table} WHERE {needs_care}
ORDER BY purge_after LIMIT :limit FOR UPDATE SKIP LOCKED

-- name: delete_locked
DELETE FROM {table} WHERE id = :id

-- name: version
SELECT COALESCE(MAX(version), 0) FROM {migrations}

-- name: additions_version
-- It stops at the first gap, which someone who applies the schema by hand can leave.
SELECT COALESCE(MAX(a.version), 0) FROM {additions} a
WHERE a.version = (SELECT COUNT(*) FROM {additions} b WHERE b.version <= a.version)

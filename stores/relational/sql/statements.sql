-- The statements of the protocol, in standard SQL. A dialect's own file replaces any of them.
--
-- In braces are the table's names, the dialect's clock and the lists named below. States are
-- 1 running, 2 released, 3 abandoned and 4 completed. Times are milliseconds since the Unix epoch.

-- name: entry
-- What every read starts with: the clock, then the record without its result.
{now}, fingerprint, state, owner, attempt, recovering, created_at, ends_at, retention

-- name: columns
id, scope, tenant, request_key, fingerprint, state, owner, attempt, recovering,
created_at, ends_at, retention, purge_after, result

-- name: new_row
-- purge_after is never later than the expiry. It does not change when the attempt ends, so a
-- completion writes to no index.
:id, :scope, :tenant, :request_key, :fingerprint, :state, :owner, 1, 0,
{now}, {now} + :ends_in, :retention, {now} + :retention, :result

-- name: assignments
fingerprint = :fingerprint, state = :state, owner = :owner, attempt = :attempt,
recovering = :recovering, created_at = :created_at, ends_at = {now} + :ends_in,
retention = :retention, purge_after = {now} + :retention, result = :result

-- name: as_seen
-- Every transition changes one of these, and owners never repeat.
id = :id AND owner = :seen_owner AND state = :seen_state AND ends_at = :seen_ends_at

-- name: read
-- It must not wait for a row lock.
SELECT {entry}, result FROM {table} WHERE id = :id

-- name: read_latest
-- The second look inside a caller's transaction, which must see past its snapshot.
{read}

-- name: get
SELECT {entry}, result, scope, tenant, request_key FROM {table} WHERE id = :id

-- name: insert
-- The primary key picks the winner. A loser affects no row, or fails as a duplicate.
INSERT INTO {table} ({columns}) VALUES ({new_row})

-- name: probe
-- A row comes back only if the record is as it was seen and no transaction holds it.
SELECT 1 FROM {table} WHERE {as_seen} FOR UPDATE SKIP LOCKED

-- name: replace
UPDATE {table} SET {assignments} WHERE {as_seen}

-- name: delete
DELETE FROM {table} WHERE {as_seen}

-- name: transition
-- Renews, completes, releases or abandons. It must wait for a row lock of the same owner.
UPDATE {table} SET state = :state, ends_at = {now} + :ends_in, result = :result
WHERE id = :id AND owner = :owner AND state = 1 AND ends_at + retention > {now}

-- name: complete_held
-- Inside a transaction the row lock stands in for the lease, so the times may be long past.
UPDATE {table} SET state = 4, ends_at = {now}, result = :result
WHERE id = :id AND owner = :owner AND state = 1

-- name: lock
SELECT 1 FROM {table} WHERE id = :id AND owner = :owner AND state = 1 FOR UPDATE

-- name: list
SELECT {entry}, NULL, scope, tenant, request_key FROM {table}
WHERE id > :after AND (:scope IS NULL OR scope = :scope) AND (:tenant IS NULL OR tenant = :tenant)
ORDER BY id LIMIT :limit

-- name: expired
purge_after <= {now} AND ends_at + retention <= {now}

-- name: purge
-- The lock keeps each row expired until it is deleted, and rows in use are left for later.
DELETE FROM {table} WHERE id IN (
    SELECT id FROM {table} WHERE {expired} ORDER BY purge_after LIMIT :limit FOR UPDATE SKIP LOCKED
)

-- name: version
SELECT COALESCE(MAX(version), 0) FROM {migrations}

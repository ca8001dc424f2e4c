-- name: now
CAST(round(unixepoch('subsec') * 1000) AS INTEGER)

-- name: probe
-- A write that changes nothing, but has to wait for any transaction of another process.
UPDATE {table} SET state = state WHERE {as_seen}

-- name: lock
-- BEGIN IMMEDIATE has already locked everything.
SELECT 1 FROM {table} WHERE id = :id AND owner = :owner AND state = 1

-- name: purge
DELETE FROM {table} WHERE id IN (
    SELECT id FROM {table} WHERE {expired} ORDER BY purge_after LIMIT :limit
)

-- name: has_primary_key
SELECT COALESCE(group_concat(name) = 'id', 0) FROM pragma_table_info('{name}') WHERE pk > 0

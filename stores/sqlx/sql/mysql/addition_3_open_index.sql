-- name: open_id
-- An index on `state` itself could be chosen for a statement on one record, which would then lock others.
-- It is stored, since MariaDB 10.11 can abort after a crash, when it purges an index on a virtual column.
ALTER TABLE {table} ADD COLUMN open_id VARBINARY(32) AS (IF({is_open}, id, NULL)) STORED

-- name: open_index
CREATE INDEX {open_index} ON {table} (open_id)

-- name: now
-- UNIX_TIMESTAMP(NOW(3)) goes through the session's time zone, and is ambiguous for an hour a year.
(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6)) DIV 1000)

-- name: read_latest
-- Only a locking read sees past a REPEATABLE READ snapshot.
{read} LOCK IN SHARE MODE

-- name: purge
-- A plain DELETE would wait for rows in use. The hints keep a small table from being scanned,
-- which would lock every row.
DELETE record FROM (
    SELECT id FROM {table} FORCE INDEX ({index})
    WHERE {expired} ORDER BY purge_after LIMIT :limit FOR UPDATE SKIP LOCKED
) AS due STRAIGHT_JOIN {table} AS record FORCE INDEX (PRIMARY) ON record.id = due.id

-- name: this_table
table_schema = COALESCE(NULLIF('{schema}', ''), DATABASE()) AND table_name = '{name}'

-- name: has_primary_key
SELECT EXISTS (
    SELECT 1 FROM information_schema.statistics WHERE {this_table} AND non_unique = 0
    GROUP BY index_name HAVING COUNT(*) = 1 AND MIN(column_name) = 'id' AND MIN(sub_part) IS NULL
)

-- name: is_innodb
SELECT engine = 'InnoDB' FROM information_schema.tables WHERE {this_table}

-- name: utc
SYS_EXTRACT_UTC(SYSTIMESTAMP)

-- name: now
-- Whole days, then the seconds since midnight with three digits of the fraction after them.
((TRUNC({utc}) - DATE '1970-01-01') * 86400000 + TO_NUMBER(TO_CHAR({utc}, 'SSSSSFF3')))

-- name: list
-- An empty tenant is bound as null and so filters nothing here, and a long one is bound as its first
-- 2,000 bytes. The protocol filters each page again.
SELECT {entry}, CAST(NULL AS RAW(1)), scope, tenant, request_key FROM {table}
WHERE id > :after AND (:scope IS NULL OR scope = :scope)
AND (:tenant IS NULL OR :tenant = DBMS_LOB.SUBSTR(tenant, 2000, 1))
ORDER BY id FETCH FIRST :limit ROWS ONLY

-- name: due
SELECT id FROM {table} WHERE {expired} FOR UPDATE SKIP LOCKED

-- name: purge
-- FOR UPDATE is allowed in no subquery and beside no FETCH FIRST, and ROWNUM would count the rows
-- that are skipped. This cursor locks each row only as it is fetched, and a claim may have replaced
-- the record since it was opened, so the DELETE looks again. The driver reads the count from the
-- block's last parameter.
DECLARE
    CURSOR due IS {due};
    due_id RAW(32);
    purged NUMBER := 0;
BEGIN
    OPEN due;
    WHILE purged < :limit LOOP
        FETCH due INTO due_id;
        EXIT WHEN due%NOTFOUND;
        DELETE FROM {table} WHERE id = due_id AND {expired};
        purged := purged + SQL%ROWCOUNT;
    END LOOP;
    CLOSE due;
    :matched := purged;
END;

-- name: primary_key
-- A deferrable key would let both of two racing inserts through until they commit.
SELECT COUNT(*) FROM all_constraints k
WHERE k.owner = COALESCE('{schema}', SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'))
AND k.table_name = '{name}' AND k.constraint_type IN ('P', 'U')
AND k.status = 'ENABLED' AND k.deferrable = 'NOT DEFERRABLE' AND NOT EXISTS (
    SELECT 1 FROM all_cons_columns c
    WHERE c.owner = k.owner AND c.constraint_name = k.constraint_name AND c.column_name <> 'ID'
)

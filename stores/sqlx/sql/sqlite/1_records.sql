-- name: records
CREATE TABLE IF NOT EXISTS {table} (
    id          BLOB    NOT NULL PRIMARY KEY,
    scope       TEXT    NOT NULL,
    tenant      TEXT    NOT NULL,
    request_key TEXT    NOT NULL,
    fingerprint BLOB    NOT NULL,
    state       INTEGER NOT NULL,
    owner       BLOB    NOT NULL,
    attempt     INTEGER NOT NULL,
    recovering  INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    ends_at     INTEGER NOT NULL,
    retention   INTEGER NOT NULL,
    purge_after INTEGER NOT NULL,
    result      BLOB
) STRICT, WITHOUT ROWID

-- name: purge_index
CREATE INDEX IF NOT EXISTS {schema_index} ON "{name}" (purge_after)

-- name: migrations
CREATE TABLE IF NOT EXISTS {migrations} (version INTEGER PRIMARY KEY) STRICT

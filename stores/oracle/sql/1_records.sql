-- Each statement commits by itself, and fails with ORA-00955 if another process got there first.

-- name: records
-- The texts are UTF-8 in binary columns, whatever the database's character set. A tenant or a key
-- can exceed the 2,000 bytes of a RAW, and an empty tenant is null. A table with no segment yet
-- would refuse its first insert from a serializable transaction.
CREATE TABLE {table} (
    id          RAW(32)    NOT NULL PRIMARY KEY,
    scope       RAW(1020)  NOT NULL,
    tenant      BLOB,
    request_key BLOB       NOT NULL,
    fingerprint RAW(255)   NOT NULL,
    state       NUMBER(5)  NOT NULL,
    owner       RAW(16)    NOT NULL,
    attempt     NUMBER(19) NOT NULL,
    recovering  NUMBER(5)  NOT NULL,
    created_at  NUMBER(19) NOT NULL,
    ends_at     NUMBER(19) NOT NULL,
    retention   NUMBER(19) NOT NULL,
    purge_after NUMBER(19) NOT NULL,
    result      BLOB
) SEGMENT CREATION IMMEDIATE INITRANS 16

-- name: purge_index
CREATE INDEX {schema_index} ON {table} (purge_after)

-- name: migrations
CREATE TABLE {migrations} (version NUMBER(10) NOT NULL PRIMARY KEY)

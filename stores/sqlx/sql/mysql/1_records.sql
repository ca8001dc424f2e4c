-- name: records
-- The texts are binary, since every collation makes some different keys equal.
CREATE TABLE IF NOT EXISTS {table} (
    id          BINARY(32)      NOT NULL PRIMARY KEY,
    scope       VARBINARY(1020) NOT NULL,
    tenant      BLOB            NOT NULL,
    request_key BLOB            NOT NULL,
    fingerprint VARBINARY(255)  NOT NULL,
    state       SMALLINT        NOT NULL,
    owner       BINARY(16)      NOT NULL,
    attempt     BIGINT          NOT NULL,
    recovering  SMALLINT        NOT NULL,
    created_at  BIGINT          NOT NULL,
    ends_at     BIGINT          NOT NULL,
    retention   BIGINT          NOT NULL,
    purge_after BIGINT          NOT NULL,
    result      LONGBLOB,
    INDEX {index} (purge_after)
) ENGINE = InnoDB

-- name: migrations
CREATE TABLE IF NOT EXISTS {migrations} (version INTEGER NOT NULL PRIMARY KEY) ENGINE = InnoDB

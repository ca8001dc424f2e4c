-- name: records
-- The texts are UTF-8 in binary columns, since every collation makes some different keys equal.
-- A page lock would hold the records of other keys, so neither index may take one.
IF OBJECT_ID(N'{table}', N'U') IS NULL
CREATE TABLE {table} (
    id          BINARY(32)      NOT NULL,
    scope       VARBINARY(1020) NOT NULL,
    tenant      VARBINARY(MAX)  NOT NULL,
    request_key VARBINARY(MAX)  NOT NULL,
    fingerprint VARBINARY(255)  NOT NULL,
    state       SMALLINT        NOT NULL,
    owner       BINARY(16)      NOT NULL,
    attempt     BIGINT          NOT NULL,
    recovering  SMALLINT        NOT NULL,
    created_at  BIGINT          NOT NULL,
    ends_at     BIGINT          NOT NULL,
    retention   BIGINT          NOT NULL,
    purge_after BIGINT          NOT NULL,
    result      VARBINARY(MAX)  NULL,
    PRIMARY KEY CLUSTERED (id) WITH (ALLOW_PAGE_LOCKS = OFF),
    INDEX {index} NONCLUSTERED (purge_after) WITH (ALLOW_PAGE_LOCKS = OFF)
)

-- name: no_escalation
-- A large purge would otherwise lock the whole table. 1 is DISABLE.
IF EXISTS (SELECT 1 FROM sys.tables WHERE object_id = OBJECT_ID(N'{table}') AND lock_escalation <> 1)
ALTER TABLE {table} SET (LOCK_ESCALATION = DISABLE)

-- name: migrations
IF OBJECT_ID(N'{migrations}', N'U') IS NULL
CREATE TABLE {migrations} (version INT NOT NULL PRIMARY KEY)

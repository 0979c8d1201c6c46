-- Format 1. Times are milliseconds since 1970, and blobs are written by store/codec.rs.
-- tables.rs and queries.rs say which of the state machine's rows and fields each table and column holds.

CREATE TABLE queues (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The last number given out as the order of a sort key.
    ticket INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE counts (
    queue INTEGER NOT NULL,
    state TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (queue, state)
) STRICT, WITHOUT ROWID;

-- Apart from `jobs`, so that moving a job does not rewrite its payload.
CREATE TABLE specs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    spec BLOB NOT NULL
) STRICT;

-- A job's position is its substate (`line`) and its sort key (`rank`, `place`): see machine/job_row.rs.
-- `alone` is set in an exclusive class, `linked` while the job is in its group, and `trail` is its history.
CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY,
    queue INTEGER NOT NULL,
    line INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    place INTEGER NOT NULL,
    at INTEGER,
    priority INTEGER NOT NULL,
    alone INTEGER NOT NULL,
    grp BLOB,
    linked INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    trail BLOB
) STRICT;
-- The position index.
CREATE INDEX lines ON jobs (queue, line, rank, place);

-- Groups are linked lists. An index by group would cost each job of a batch a page of its own.
CREATE TABLE links (
    seq INTEGER PRIMARY KEY,
    previous INTEGER,
    next INTEGER
) STRICT;

CREATE TABLE tails (
    queue INTEGER NOT NULL,
    grp BLOB NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (queue, grp)
) STRICT, WITHOUT ROWID;

-- The tasks that jobs have been parked for.
CREATE TABLE tasks (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;

-- Enqueue requests that may still be sent again, with their replies.
CREATE TABLE requests (
    expires INTEGER NOT NULL,
    id TEXT NOT NULL,
    known BLOB NOT NULL,
    PRIMARY KEY (expires, id)
) STRICT, WITHOUT ROWID;

-- Tombstones: ids that count as duplicates, whatever has become of their jobs.
CREATE TABLE marks (
    queue INTEGER NOT NULL,
    id TEXT NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (queue, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX marks_by_expiry ON marks (expires);

-- A key is held while its job has not ended, and in any case until `expires`.
CREATE TABLE uniques (
    queue INTEGER NOT NULL,
    key BLOB NOT NULL,
    id TEXT NOT NULL,
    -- NULL once the job has ended.
    seq INTEGER,
    expires INTEGER NOT NULL,
    PRIMARY KEY (queue, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX uniques_by_job ON uniques (queue, seq, expires);

CREATE TABLE state (
    plugin TEXT NOT NULL,
    key BLOB NOT NULL,
    version INTEGER NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (plugin, key)
) STRICT;

CREATE TABLE steps (
    number INTEGER PRIMARY KEY,
    seq INTEGER NOT NULL,
    name TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (seq, name)
) STRICT;

-- Counts the ends of the follow-ups that the job `id` waits for.
CREATE TABLE waits (
    key TEXT PRIMARY KEY,
    queue TEXT NOT NULL,
    id TEXT NOT NULL,
    remaining INTEGER NOT NULL,
    succeeded INTEGER NOT NULL DEFAULT 0,
    dead INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0,
    duplicates INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- Follow-ups whose ends are yet to be counted, with the address of their wait's shard.
CREATE TABLE awaited (
    seq INTEGER PRIMARY KEY,
    wait TEXT NOT NULL,
    home TEXT NOT NULL
) STRICT;

CREATE TABLE outbox (
    number INTEGER PRIMARY KEY,
    address TEXT NOT NULL,
    letter BLOB NOT NULL
) STRICT;
CREATE INDEX outbox_by_address ON outbox (address);

-- The last outbox message taken from each origin for each address.
CREATE TABLE deliveries (
    origin TEXT NOT NULL,
    address TEXT NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (origin, address)
) STRICT, WITHOUT ROWID;

-- Until when each partition's `rate` is used up, in microseconds.
CREATE TABLE paces (
    pool TEXT PRIMARY KEY,
    booked INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Pushed plugin files.
CREATE TABLE chunks (
    blob TEXT NOT NULL,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (blob, number)
) STRICT;

CREATE TABLE watches (
    id TEXT PRIMARY KEY,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX watches_by_expiry ON watches (expires);

CREATE TABLE members (
    id TEXT PRIMARY KEY,
    -- NULL once the lease is revoked.
    expires INTEGER,
    -- The member's status.
    stance BLOB NOT NULL,
    report BLOB
) STRICT;

-- One pool of one member on one queue, with the last sequence number that it sent.
CREATE TABLE holders (
    key INTEGER PRIMARY KEY,
    member TEXT NOT NULL,
    queue INTEGER NOT NULL,
    pool TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    UNIQUE (member, queue, pool)
) STRICT;

-- One row.
CREATE TABLE shard (
    revision INTEGER NOT NULL,
    fence_term INTEGER NOT NULL,
    fence_member TEXT,
    listened_until INTEGER NOT NULL,
    -- Names this shard in its outbox messages.
    origin TEXT NOT NULL,
    -- The number of its last message.
    posted INTEGER NOT NULL,
    -- The cluster's state.
    board BLOB
) STRICT;
INSERT INTO shard VALUES (0, 0, NULL, 0, hex(randomblob(8)), 0, NULL);

-- Two rings, of events and of notifications. The newest row of each is never deleted, so their numbers are consecutive.
CREATE TABLE events (
    cursor INTEGER PRIMARY KEY,
    batch BLOB NOT NULL
) STRICT;

CREATE TABLE signals (
    number INTEGER PRIMARY KEY,
    origin INTEGER NOT NULL,
    signal TEXT NOT NULL
) STRICT;

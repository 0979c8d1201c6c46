-- Format 1. Times are milliseconds since 1970; blobs are written by store/codec.rs.

CREATE TABLE queues (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The last number given out as a place in a line.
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

-- Each job stands in one line of its queue. line.rs says what `rank` and `place` mean in each.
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

-- Enqueue requests that may still be sent again, with their answers.
CREATE TABLE requests (
    expires INTEGER NOT NULL,
    id TEXT NOT NULL,
    known BLOB NOT NULL,
    PRIMARY KEY (expires, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE watches (
    id TEXT PRIMARY KEY,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX watches_by_expiry ON watches (expires);

CREATE TABLE members (
    id TEXT PRIMARY KEY,
    -- NULL once the lease is revoked.
    expires INTEGER,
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
    board BLOB
) STRICT;
INSERT INTO shard VALUES (0, 0, NULL, 0, NULL);

-- Two rings. The newest row of each is never deleted, so their numbers are consecutive.
CREATE TABLE events (
    cursor INTEGER PRIMARY KEY,
    batch BLOB NOT NULL
) STRICT;

CREATE TABLE signals (
    number INTEGER PRIMARY KEY,
    origin INTEGER NOT NULL,
    signal TEXT NOT NULL
) STRICT;

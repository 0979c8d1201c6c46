-- Format 2. Times are milliseconds since 1970, and blobs are written by store/codec.rs.
-- tables.rs and queries.rs say which of the state machine's rows each table holds, and machine/rows.rs what they mean.

CREATE TABLE queue (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    last_order INTEGER NOT NULL,
    parked_version INTEGER NOT NULL,
    counts BLOB NOT NULL,
    turns BLOB NOT NULL
) STRICT;

-- See machine/job_row.rs. The history is last, since SQLite reads through a large value to reach the columns after it.
CREATE TABLE job (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    queue INTEGER NOT NULL,
    task TEXT NOT NULL,
    has_chosen_id INTEGER NOT NULL,
    substate INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    sort_order INTEGER NOT NULL,
    at INTEGER,
    priority INTEGER NOT NULL,
    is_exclusive INTEGER NOT NULL,
    -- The group's tags, a line break, and its name.
    job_group BLOB,
    in_group INTEGER NOT NULL,
    unique_slot BLOB,
    -- Its tenant, cost, expiry and debounce. NULL for a plain job.
    flow BLOB,
    attempts INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    conflicts INTEGER NOT NULL,
    has_started INTEGER NOT NULL,
    size INTEGER NOT NULL,
    history BLOB
) STRICT;
CREATE INDEX job_by_position ON job (queue, substate, rank, sort_order);

-- Apart from `job`, so that moving a job does not rewrite its payload.
CREATE TABLE spec (
    job INTEGER PRIMARY KEY,
    spec BLOB NOT NULL
) STRICT;

-- Groups are linked lists. An index by group would cost each job of a batch a page of its own.
CREATE TABLE group_link (
    job INTEGER PRIMARY KEY,
    previous INTEGER,
    next INTEGER
) STRICT;

CREATE TABLE group_tails (
    queue INTEGER NOT NULL,
    name BLOB NOT NULL,
    -- A line for each list: its last job, a tab, and its tags.
    tails TEXT NOT NULL,
    PRIMARY KEY (queue, name)
) STRICT, WITHOUT ROWID;

-- The tasks that jobs have been parked for.
CREATE TABLE task (
    key INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;

-- The replies to enqueue requests that may still be sent again.
CREATE TABLE reply (
    expires INTEGER NOT NULL,
    request TEXT NOT NULL,
    reply BLOB NOT NULL,
    PRIMARY KEY (expires, request)
) STRICT, WITHOUT ROWID;

CREATE TABLE tombstone (
    queue TEXT NOT NULL,
    name TEXT NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (queue, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX tombstone_by_expiry ON tombstone (expires);

CREATE TABLE retired_id (
    id TEXT PRIMARY KEY,
    task TEXT NOT NULL,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX retired_id_by_expiry ON retired_id (expires);

CREATE TABLE unique_key (
    queue TEXT NOT NULL,
    slot BLOB NOT NULL,
    id TEXT NOT NULL,
    task TEXT NOT NULL,
    is_live INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    successor TEXT,
    PRIMARY KEY (queue, slot)
) STRICT, WITHOUT ROWID;
CREATE INDEX unique_key_by_expiry ON unique_key (expires) WHERE NOT is_live;

-- See machine/tenants.rs for this table and the next two.
CREATE TABLE tenant (
    queue TEXT NOT NULL,
    name TEXT NOT NULL,
    state BLOB NOT NULL,
    expires INTEGER,
    PRIMARY KEY (queue, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX tenant_by_expiry ON tenant (expires) WHERE expires NOT NULL;

CREATE TABLE ring_page (
    queue INTEGER NOT NULL,
    number INTEGER NOT NULL,
    tenants BLOB NOT NULL,
    UNIQUE (queue, number)
) STRICT;

CREATE TABLE held_tenant (
    queue INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    wakes_at INTEGER NOT NULL,
    name TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (queue, generation, wakes_at, name)
) STRICT, WITHOUT ROWID;

-- The waiting jobs that have an expiry.
CREATE TABLE expiry (
    at INTEGER NOT NULL,
    id TEXT NOT NULL,
    queue TEXT NOT NULL,
    PRIMARY KEY (at, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE plugin_state (
    plugin TEXT NOT NULL,
    key BLOB NOT NULL,
    version INTEGER NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (plugin, key)
) STRICT;

CREATE TABLE reservation (
    plugin TEXT NOT NULL,
    key BLOB NOT NULL,
    job TEXT NOT NULL,
    claimed_at INTEGER NOT NULL,
    seniority INTEGER NOT NULL,
    PRIMARY KEY (plugin, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE step (
    number INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (job, name)
) STRICT;

CREATE TABLE wait (
    key TEXT PRIMARY KEY,
    then_queue TEXT NOT NULL,
    then_id TEXT NOT NULL,
    remaining INTEGER NOT NULL,
    succeeded INTEGER NOT NULL,
    dead INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    duplicates INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Follow-ups whose ends are yet to be counted, with the address of their wait's shard.
CREATE TABLE wait_link (
    job INTEGER PRIMARY KEY,
    wait TEXT NOT NULL,
    home TEXT NOT NULL
) STRICT;

-- If the number were the `rowid`, a scan could seek only to the start of an address, and not to a number within it.
CREATE TABLE outbox_message (
    number INTEGER NOT NULL,
    address TEXT NOT NULL,
    message BLOB NOT NULL,
    UNIQUE (address, number)
) STRICT;

-- The last outbox message taken from each origin for each address.
CREATE TABLE delivery (
    origin TEXT NOT NULL,
    address TEXT NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (origin, address)
) STRICT, WITHOUT ROWID;

-- The schedules that were made at run time, and their index.
CREATE TABLE schedule (
    name TEXT NOT NULL UNIQUE,
    version INTEGER NOT NULL,
    due INTEGER,
    document BLOB NOT NULL
) STRICT;

CREATE TABLE due_schedule (
    due INTEGER NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (due, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE rate (
    pool TEXT PRIMARY KEY,
    -- In microseconds.
    spent_until INTEGER NOT NULL,
    last_cost INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Pushed plugin files.
CREATE TABLE chunk (
    blob TEXT NOT NULL,
    number INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    UNIQUE (blob, number)
) STRICT;

CREATE TABLE watch (
    id TEXT PRIMARY KEY,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX watch_by_expiry ON watch (expires);

CREATE TABLE member (
    id TEXT PRIMARY KEY,
    -- NULL once the lease is revoked.
    expires INTEGER,
    status BLOB NOT NULL,
    report BLOB
) STRICT;

-- One pool of one member on one queue, with the last sequence number that it sent.
CREATE TABLE holder (
    key INTEGER PRIMARY KEY,
    member TEXT NOT NULL,
    queue TEXT NOT NULL,
    pool TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    UNIQUE (member, queue, pool)
) STRICT;

-- One row.
CREATE TABLE shard_state (
    revision INTEGER NOT NULL,
    fence_term INTEGER NOT NULL,
    fence_member TEXT,
    listened_until INTEGER NOT NULL,
    origin TEXT NOT NULL,
    last_message INTEGER NOT NULL,
    cluster BLOB
) STRICT;
INSERT INTO shard_state VALUES (0, 0, NULL, 0, hex(randomblob(8)), 0, NULL);

-- Two rings. The newest row of each is never deleted, so their numbers are consecutive.
CREATE TABLE event_batch (
    number INTEGER PRIMARY KEY,
    events BLOB NOT NULL
) STRICT;

CREATE TABLE notification (
    number INTEGER PRIMARY KEY,
    origin INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;

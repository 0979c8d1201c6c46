-- Thallo's store, format {format}. Only `thallo.enqueue` and `thallo.intake` are for applications.
-- Times are milliseconds since 1970, and each bytea is written by Thallo's own codec.

-- A table whose key ends in `revision` has rows that change with nearly every request. Each change is a new row with a
-- lower revision, so the live row comes first in the index. A look-up then passes none of the dead rows that PostgreSQL
-- must keep while an older transaction is open.
CREATE TABLE thallo.queue (
    name text COLLATE "C",
    revision bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
    key bigint NOT NULL,
    last_order bigint NOT NULL,
    parked_version bigint NOT NULL,
    counts bytea NOT NULL,
    turns bytea NOT NULL,
    -- The parts of run_by_position that may hold jobs of this queue.
    live_ranges bytea NOT NULL,
    next_job bigint NOT NULL,
    PRIMARY KEY (name, revision)
);
CREATE INDEX queue_by_key ON thallo.queue (key, revision);

-- Jobs with consecutive keys that follow each other in one substate. Every job is in exactly one run.
CREATE TABLE thallo.run (
    last_key bigint PRIMARY KEY,
    queue bigint NOT NULL,
    stamp bigint NOT NULL,
    length smallint NOT NULL,
    substate smallint NOT NULL,
    -- Of its first job and its last: the rank and then the order, in bytes that sort as the pair does.
    first_position bytea NOT NULL,
    last_position bytea NOT NULL,
    jobs bytea NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX run_by_position ON thallo.run (queue, substate, last_position);

CREATE TABLE thallo.job_id (
    job bigint NOT NULL,
    queue bigint NOT NULL,
    id text COLLATE "C" PRIMARY KEY
);

-- A job's spec (kind 0) or history (kind 1), if it is too large for the job's run.
CREATE TABLE thallo.large_part (
    job bigint,
    kind smallint,
    bytes bytea NOT NULL,
    PRIMARY KEY (job, kind)
);

-- Numbers queues, tasks, holders, steps, and blocks of jobs' keys.
CREATE SEQUENCE thallo.key;

CREATE TABLE thallo.group_tails (
    queue bigint,
    name bytea,
    -- A line for each list: its last job, a tab, and its tags.
    tails text NOT NULL,
    PRIMARY KEY (queue, name)
);

-- The tasks that jobs have been parked for.
CREATE TABLE thallo.task (
    name text COLLATE "C" PRIMARY KEY,
    key bigint NOT NULL
);

-- The replies to enqueue requests that may still be sent again.
CREATE TABLE thallo.reply (
    expires bigint,
    request text COLLATE "C",
    reply bytea NOT NULL,
    PRIMARY KEY (expires, request)
);

CREATE TABLE thallo.tombstone (
    queue text COLLATE "C",
    name text COLLATE "C",
    expires bigint NOT NULL,
    PRIMARY KEY (queue, name)
);
CREATE INDEX tombstone_by_expiry ON thallo.tombstone (expires);

CREATE TABLE thallo.retired_id (
    id text COLLATE "C" PRIMARY KEY,
    task text NOT NULL,
    expires bigint NOT NULL
);
CREATE INDEX retired_id_by_expiry ON thallo.retired_id (expires);

CREATE TABLE thallo.unique_key (
    queue text COLLATE "C",
    slot bytea,
    id text NOT NULL,
    task text NOT NULL,
    is_live smallint NOT NULL,
    expires bigint NOT NULL,
    successor text,
    PRIMARY KEY (queue, slot)
);
CREATE INDEX unique_key_by_expiry ON thallo.unique_key (expires) WHERE is_live = 0;

CREATE TABLE thallo.tenant (
    queue text COLLATE "C",
    name text COLLATE "C",
    revision bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
    state bytea NOT NULL,
    -- NULL while it has jobs, or what an operator has set.
    expires bigint,
    PRIMARY KEY (queue, name, revision)
);
CREATE INDEX tenant_by_expiry ON thallo.tenant (expires) WHERE expires IS NOT NULL;

-- The order in which a queue's tenants take turns.
CREATE TABLE thallo.ring_page (
    queue bigint,
    number bigint,
    revision bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
    tenants bytea NOT NULL,
    PRIMARY KEY (queue, number, revision)
);

-- The tenants that have ready jobs, but that a limit, a pause or a throttle holds.
CREATE TABLE thallo.held_tenant (
    queue bigint,
    generation bigint,
    wakes_at bigint,
    name text COLLATE "C",
    since bigint NOT NULL,
    PRIMARY KEY (queue, generation, wakes_at, name)
);

-- The waiting jobs that have an expiry.
CREATE TABLE thallo.expiry (
    at bigint,
    id text COLLATE "C",
    queue text NOT NULL,
    PRIMARY KEY (at, id)
);

CREATE TABLE thallo.plugin_state (
    plugin text COLLATE "C",
    key bytea,
    version bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (plugin, key)
);

CREATE TABLE thallo.reservation (
    plugin text COLLATE "C",
    key bytea,
    job text NOT NULL,
    claimed_at bigint NOT NULL,
    seniority bigint NOT NULL,
    PRIMARY KEY (plugin, key)
);

CREATE TABLE thallo.step (
    job bigint,
    name text COLLATE "C",
    number bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (job, name)
);

CREATE TABLE thallo.wait (
    key text COLLATE "C" PRIMARY KEY,
    then_queue text NOT NULL,
    then_id text NOT NULL,
    remaining bigint NOT NULL,
    succeeded bigint NOT NULL,
    dead bigint NOT NULL,
    cancelled bigint NOT NULL,
    duplicates bigint NOT NULL
);

CREATE TABLE thallo.outbox_message (
    address text COLLATE "C",
    number bigint,
    message bytea NOT NULL,
    PRIMARY KEY (address, number)
);

-- The last outbox message taken from each origin for each address.
CREATE TABLE thallo.delivery (
    origin text COLLATE "C",
    address text COLLATE "C",
    revision bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
    number bigint NOT NULL,
    PRIMARY KEY (origin, address, revision)
);

-- The schedules that were made at run time, and their index.
CREATE TABLE thallo.schedule (
    name text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    due bigint,
    document bytea NOT NULL
);

CREATE TABLE thallo.due_schedule (
    due bigint,
    name text COLLATE "C",
    size bigint NOT NULL,
    PRIMARY KEY (due, name)
);

CREATE TABLE thallo.rate (
    pool text COLLATE "C",
    revision bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
    -- In microseconds.
    spent_until bigint NOT NULL,
    last_cost bigint NOT NULL,
    PRIMARY KEY (pool, revision)
);

-- Pushed plugin files.
CREATE TABLE thallo.chunk (
    blob text COLLATE "C",
    number bigint,
    written_at bigint NOT NULL,
    bytes bytea NOT NULL,
    PRIMARY KEY (blob, number)
);

CREATE TABLE thallo.watch (
    id text COLLATE "C" PRIMARY KEY,
    expires bigint NOT NULL
);
CREATE INDEX watch_by_expiry ON thallo.watch (expires);

CREATE TABLE thallo.member (
    id text COLLATE "C",
    revision bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
    -- NULL once the lease is revoked.
    expires bigint,
    status bytea NOT NULL,
    PRIMARY KEY (id, revision)
);

CREATE TABLE thallo.report (
    member text COLLATE "C" PRIMARY KEY,
    report bytea NOT NULL
);

-- One pool of one member on one queue, with the last sequence number that it sent.
CREATE TABLE thallo.holder (
    member text COLLATE "C",
    queue text COLLATE "C",
    pool text COLLATE "C",
    revision bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
    key bigint NOT NULL,
    sequence bigint NOT NULL,
    PRIMARY KEY (member, queue, pool, revision)
);

CREATE TABLE thallo.event_batch (
    number bigint PRIMARY KEY,
    events bytea NOT NULL
);

-- The next four have one row each, which Thallo inserts when it finds them empty.
CREATE TABLE thallo.cluster (
    one smallint PRIMARY KEY,
    revision bigint NOT NULL,
    state bytea
);

CREATE TABLE thallo.leader_fence (
    one smallint PRIMARY KEY,
    term bigint NOT NULL,
    member text
);

CREATE TABLE thallo.listener (
    one smallint PRIMARY KEY,
    until bigint NOT NULL
);

CREATE TABLE thallo.outbox_counter (
    one smallint,
    revision bigint GENERATED ALWAYS AS IDENTITY (INCREMENT -1),
    origin text NOT NULL,
    last_number bigint NOT NULL,
    PRIMARY KEY (one, revision)
);

-- A ring of hints from one process to the others. Losing them in a crash costs nothing.
CREATE UNLOGGED TABLE thallo.notification (
    number bigint PRIMARY KEY,
    sender bigint NOT NULL,
    texts text NOT NULL
);
CREATE SEQUENCE thallo.notification_number;

-- Compressing a large value takes longer than writing it, and the queue is locked meanwhile.
ALTER TABLE thallo.run ALTER jobs SET STORAGE EXTERNAL;
ALTER TABLE thallo.ring_page ALTER tenants SET STORAGE EXTERNAL;
ALTER TABLE thallo.large_part ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE thallo.outbox_message ALTER message SET STORAGE EXTERNAL;
ALTER TABLE thallo.chunk ALTER bytes SET STORAGE EXTERNAL;

CREATE FUNCTION thallo.store_format() RETURNS integer LANGUAGE sql AS 'SELECT {format}';

CREATE FUNCTION thallo.clock() RETURNS bigint LANGUAGE sql
    AS $$ SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint $$;

-- The first half of the key of each advisory lock of this store. The second half is the hash of the lock's name.
CREATE FUNCTION thallo.lock_class() RETURNS integer LANGUAGE sql AS $$ SELECT 'thallo.queue'::regclass::integer $$;

-- Opens each of Thallo's transactions. Its settings and its lock end with the transaction, so a pooler can run it.
CREATE FUNCTION thallo.open_request(
    lock_name text, is_durable bigint, OUT format integer, OUT now bigint, OUT listened_until bigint, OUT has_watches boolean
) LANGUAGE plpgsql AS $$
BEGIN
    -- Every statement follows an index. A queue's tables go from empty to huge faster than their statistics do.
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
        set_config('enable_memoize', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
        set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true);
    IF lock_name <> '' THEN
        -- A process that stops in mid-request loses its locks long before its lease ends.
        PERFORM set_config('idle_in_transaction_session_timeout', '1s', true), set_config('lock_timeout', '3s', true),
            set_config('synchronous_commit', CASE
                WHEN is_durable = 0 THEN 'off'
                WHEN current_setting('synchronous_commit') = 'off' THEN 'on'
                ELSE current_setting('synchronous_commit')
            END, true),
            pg_advisory_xact_lock(thallo.lock_class(), hashtext(lock_name));
    END IF;
    format := thallo.store_format();
    now := thallo.clock();
    SELECT (SELECT until FROM thallo.listener WHERE one = 1), EXISTS (SELECT FROM thallo.watch WHERE expires > now)
    INTO listened_until, has_watches;
END $$;

-- Finds the runs that reach into ranges of positions, one range after another, until they are sure to hold `wanted` jobs
-- of those ranges. No run that begins in a range ends after that range's `furthest`.
CREATE FUNCTION thallo.find_runs(
    of_queue bigint, of_substate bigint, is_descending bigint, wanted bigint,
    firsts bytea[], lasts bytea[], furthests bytea[]
) RETURNS tid[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_runs tid[] := '{}';
    run record;
BEGIN
    FOR part IN 1..cardinality(firsts) LOOP
        FOR run IN
            WITH in_range AS NOT MATERIALIZED (
                SELECT ctid AS place, last_position,
                    CASE WHEN first_position >= firsts[part] AND last_position <= lasts[part] THEN length END AS sure
                FROM thallo.run WHERE queue = of_queue AND substate = of_substate
                    AND last_position BETWEEN firsts[part] AND furthests[part] AND first_position <= lasts[part]
            )
            (SELECT * FROM in_range WHERE is_descending = 0 ORDER BY last_position) UNION ALL
            (SELECT * FROM in_range WHERE is_descending = 1 ORDER BY last_position DESC)
        LOOP
            found_runs := found_runs || run.place;
            wanted := wanted - coalesce(run.sure, 0);
            IF wanted <= 0 THEN
                RETURN found_runs;
            END IF;
        END LOOP;
    END LOOP;
    RETURN found_runs;
END $$;

-- Runs in a transaction of its own, which waits for no disk, since NOTIFY takes a global lock until the commit.
CREATE FUNCTION thallo.send_notifications(own_sender bigint, new_texts text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    new_number bigint;
BEGIN
    -- Under the lock, numbers commit in their order.
    PERFORM set_config('synchronous_commit', 'off', true),
        pg_advisory_xact_lock(thallo.lock_class(), hashtext('notifications'));
    new_number := nextval('thallo.notification_number');
    INSERT INTO thallo.notification VALUES (new_number, own_sender, new_texts);
    DELETE FROM thallo.notification WHERE number = new_number - 1000;
    PERFORM pg_notify('{channel}',
        CASE WHEN octet_length(new_texts) < 7900 THEN concat_ws(' ', new_number, own_sender, new_texts) END);
END $$;

-- Gives what other senders have added after the number `seen`, or NULL if some of that is no longer in the ring.
CREATE FUNCTION thallo.read_notifications(own_sender bigint, seen bigint, OUT newest bigint, OUT new_texts text)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    newest := coalesce((SELECT number FROM thallo.notification ORDER BY number DESC LIMIT 1), 0);
    IF newest = seen THEN
        new_texts := '';
    ELSIF seen >= 0 AND newest > seen THEN
        SELECT coalesce(string_agg(texts, chr(9) ORDER BY number) FILTER (WHERE sender <> own_sender), '')
        INTO new_texts FROM thallo.notification WHERE number > seen HAVING count(*) = newest - seen;
    END IF;
END $$;

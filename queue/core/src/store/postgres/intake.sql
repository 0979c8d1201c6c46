
-- Applications append jobs here, in their own transactions. It has the columns of an outbox table.
CREATE TABLE thallo.intake (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job text NOT NULL CONSTRAINT job_is_at_most_128_mib CHECK (octet_length(job) <= 128 * 1024 * 1024),
    queue text,
    -- The id that the job gets, unless its JSON has one.
    job_id text,
    writer xid8 NOT NULL DEFAULT pg_current_xact_id(),
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX intake_by_writer ON thallo.intake (writer);

-- Finds the lowest id in the intake, or the highest bigint if it is empty. Its arguments are what an earlier call gave.
--
-- Ids commit out of order, but a row below `known_first` can only come from a transaction that has committed since
-- `known_at`. So the search passes none of the deleted rows that PostgreSQL keeps while an older transaction is open.
CREATE FUNCTION thallo.find_intake(known_first bigint, known_at text, OUT first bigint, OUT found_at text)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    earlier pg_snapshot := nullif(known_at, '');
    later pg_snapshot := pg_current_snapshot();
BEGIN
    found_at := later;
    -- Adding zero keeps the planner from walking the index of ids.
    first := least(
        9223372036854775807,
        (SELECT id FROM thallo.intake WHERE id >= known_first ORDER BY id LIMIT 1),
        (SELECT min(id + 0) FROM thallo.intake
            WHERE writer >= pg_snapshot_xmax(earlier) AND writer < pg_snapshot_xmax(later)),
        (SELECT min(id + 0) FROM thallo.intake WHERE writer = ANY (ARRAY(
            SELECT was_open FROM pg_snapshot_xip(earlier) AS was_open WHERE pg_visible_in_snapshot(was_open, later))))
    );
END $$;

-- A ULID: the time in 50 bits, and 80 random ones.
CREATE FUNCTION thallo.new_id() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    digits constant text := '0123456789ABCDEFGHJKMNPQRSTVWXYZ';
    millis bigint := floor(date_part('epoch', clock_timestamp()) * 1000);
    uuid bytea := uuid_send(gen_random_uuid());
    -- These twelve bytes of a UUID are random, and each of their digits in base 64 gives one in base 32.
    id text := translate(encode(substr(uuid, 1, 6) || substr(uuid, 11), 'base64'),
        'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/', digits || digits);
BEGIN
    FOR shift IN 0..45 BY 5 LOOP
        id := substr(digits, (millis >> shift & 31)::integer + 1, 1) || id;
    END LOOP;
    RETURN id;
END $$;

-- Enqueues a job in the caller's transaction, and gives its id. It stores the text as it is, takes no lock that a node
-- waits for, and sends no NOTIFY, which would make commits wait for each other.
CREATE FUNCTION thallo.enqueue(job text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    task_pattern constant text := $pattern$^[\w\u0080-\U0010ffff-]+(\.[\w\u0080-\U0010ffff-]+)*\Z$pattern$;
    readable text := ltrim(job, chr(65279));
    fields json;
    field record;
    job_id text;
    has_task boolean := false;
    payloads integer := 0;
    fault text;
BEGIN
    -- PostgreSQL cannot take apart JSON that has a NUL or half a surrogate pair anywhere, and a payload may have both.
    IF strpos(readable, E'\\u') > 0 THEN
        readable := regexp_replace(replace(readable, E'\\\\', E'\\u005c'),
            $pattern$\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..$pattern$, '?', 'gi');
    END IF;
    fields := readable;
    IF json_typeof(fields) IS DISTINCT FROM 'object' THEN
        fault := 'expected a job: a JSON object with a `task`';
    ELSE
        FOR field IN
            SELECT key, json_typeof(value) AS type, CASE WHEN key IN ('task', 'id', 'queue', 'group', 'unique', 'tenant')
                THEN value #>> '{}' END AS name
            FROM json_each(fields)
        LOOP
            IF field.key IN ('payload', 'payload_text', 'payload_base64') THEN
                payloads := payloads + (field.key = 'payload' OR field.type <> 'null')::integer;
            ELSIF field.key NOT IN ({fields}) THEN
                fault := format('unknown field `%s`', left(field.key, 100));
            ELSIF field.name IS NULL THEN
                CONTINUE;
            ELSIF field.type NOT IN ('string', 'number') OR octet_length(field.name) NOT BETWEEN 1 AND 256 THEN
                fault := format('`%s` must be text of 1 to 256 bytes', field.key);
            ELSIF field.key = 'task' THEN
                has_task := true;
                -- Whether a character beyond ASCII is a letter is left to the node.
                IF field.type <> 'string' OR field.name !~ task_pattern THEN
                    fault := format('task %s is not `plugin.task`, made of letters, digits, `_` and `-`', to_json(field.name));
                END IF;
            ELSIF field.key = 'id' THEN
                job_id := field.name;
            END IF;
        END LOOP;
        fault := coalesce(fault, CASE
            WHEN NOT has_task THEN 'missing field `task`'
            WHEN payloads > 1 THEN 'give only one of `payload`, `payload_text` and `payload_base64`'
        END);
    END IF;
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'Thallo refuses this job: ' || fault;
    END IF;
    job_id := coalesce(job_id, thallo.new_id());
    INSERT INTO thallo.intake (job, job_id) VALUES (job, job_id);
    RETURN job_id;
END $$;

CREATE FUNCTION thallo.enqueue(job json) RETURNS text LANGUAGE sql AS 'SELECT thallo.enqueue(job::text)';
CREATE FUNCTION thallo.enqueue(job jsonb) RETURNS text LANGUAGE sql AS 'SELECT thallo.enqueue(job::text)';

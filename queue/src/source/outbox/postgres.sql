-- Thallo's outbox, format 1. Insert `job`, and `queue` unless the job names it or it is `default`.
CREATE OR REPLACE FUNCTION {table}_route(job text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN job::json ->> 'queue';
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END $$;

CREATE TABLE IF NOT EXISTS {table} (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job text NOT NULL,
    queue text,
    route text GENERATED ALWAYS AS (
        coalesce(queue, CASE WHEN job LIKE '%"queue"%' THEN nullif(left({table}_route(job), 256), '') END, 'default')
    ) STORED,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX IF NOT EXISTS {name}_order ON {table} (route, id);

-- Wakes the feeder at the commit. Without it, the feeder finds a row within a second.
CREATE OR REPLACE FUNCTION {table}_wake() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify(TG_TABLE_NAME, '');
    RETURN NULL;
END $$;
DROP TRIGGER IF EXISTS wake ON {table};
CREATE TRIGGER wake AFTER INSERT ON {table} FOR EACH STATEMENT EXECUTE FUNCTION {table}_wake();

-- Thallo's outbox. Insert `job`, and `queue` unless the job names it or it is `default`.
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

DO $$ BEGIN
    IF obj_description('{table}'::regclass, 'pg_class') IS NULL THEN
        COMMENT ON TABLE {table} IS 'Thallo outbox, format 1';
    END IF;
END $$;

-- Thallo 0.1 made this function and a trigger, which slow every commit that inserts a job.
DROP FUNCTION IF EXISTS {table}_wake() CASCADE;

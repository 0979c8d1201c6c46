-- Thallo's outbox. Insert `job`, and `queue` unless the job names it or it is `default`.
CREATE TABLE IF NOT EXISTS {table} ( /* Thallo outbox, format 1 */
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job TEXT NOT NULL,
    queue TEXT,
    route TEXT GENERATED ALWAYS AS (
        coalesce(queue, CASE WHEN json_valid(job) THEN nullif(json_extract(job, '$.queue'), '') END, 'default')
    ) STORED,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
);
CREATE INDEX IF NOT EXISTS {table}_order ON {name} (route, id);

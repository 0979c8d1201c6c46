-- Thallo's outbox. Insert `job`, and `queue` unless the job names it or it is `default`.
CREATE TABLE IF NOT EXISTS {table} (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    job LONGTEXT NOT NULL,
    queue VARCHAR(256),
    route VARCHAR(256) GENERATED ALWAYS AS (
        COALESCE(queue, CASE
            WHEN NOT JSON_VALID(job) THEN NULL
            WHEN JSON_TYPE(JSON_EXTRACT(job, '$.queue')) = 'STRING'
            THEN NULLIF(LEFT(JSON_UNQUOTE(JSON_EXTRACT(job, '$.queue')), 256), '')
        END, 'default')
    ) STORED,
    created_at DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
    INDEX {name}_order (route, id)
) ENGINE = InnoDB, CHARACTER SET utf8mb4, COLLATE utf8mb4_bin, COMMENT 'Thallo outbox, format 1';

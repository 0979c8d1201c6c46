-- Ends an import, which opens the shard to nodes and producers.
-- ARGV: the file's digest, and the number of its batches.
redis.call('HDEL', S.meta, 'importing', 'imported')

-- Deletes a blob.
-- Keys: shard, blob. ARGV: the blob's id.
redis.call('UNLINK', K.blob)
redis.call('HDEL', S.blobs, ARGV[1])

-- Writes one chunk of a blob. `S.blobs` has the time of each blob's last write.
-- Keys: shard, blob. ARGV: the blob's id, the chunk's number, its bytes.
redis.call('HSET', S.blobs, ARGV[1], Base.digits(Base.now))
redis.call('HSET', K.blob, ARGV[2], ARGV[3])

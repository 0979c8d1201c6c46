-- Writes one chunk of a blob. `S.blobs` has the time of each blob's last write.
-- ARGV: the blob's id, the chunk's number, its bytes.
redis.call('HSET', S.blobs, ARGV[1], Base.digits(Base.now))
redis.call('HSET', Base.key('blob', ARGV[1]), ARGV[2], ARGV[3])

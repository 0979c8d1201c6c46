-- Deletes a blob.
-- ARGV: the blob's id.
redis.call('UNLINK', Base.key('blob', ARGV[1]))
redis.call('HDEL', S.blobs, ARGV[1])

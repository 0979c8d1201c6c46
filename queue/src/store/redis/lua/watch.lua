-- Keeps a job from retention, and has its end signalled.
-- Keys: shard. ARGV: id, for how many milliseconds.
redis.call('ZREMRANGEBYSCORE', S.watches, '-inf', Base.now)
redis.call('ZADD', S.watches, 'GT', Base.digits(Base.now + ARGV[2]), ARGV[1])

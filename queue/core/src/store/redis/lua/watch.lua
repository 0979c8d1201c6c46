-- Keeps a job from retention, and asks for a notification at its end.
-- Keys: shard. ARGV: id, for how many milliseconds.
redis.call('ZREMRANGEBYSCORE', S.watches, '-inf', Base.now)
redis.call('ZADD', S.watches, 'GT', Base.digits(Base.now + ARGV[2]), ARGV[1])

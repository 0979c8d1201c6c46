-- Appends a batch of events to the log, which expires once nobody has added to it for an hour.
-- ARGV: the batch, how many batches to keep.
redis.call('RPUSH', S.events, ARGV[1])
redis.call('LTRIM', S.events, -ARGV[2], -1)
redis.call('EXPIRE', S.events, 3600)
redis.call('HINCRBY', S.meta, 'events', 1)
Base.notify('e')

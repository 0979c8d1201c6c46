-- Asks nodes and producers to publish events.
-- ARGV: for how many milliseconds. Gives: the number of the last batch.
local before = tonumber(redis.call('HGET', S.meta, 'listening') or 0)
redis.call('HSET', S.meta, 'listening', Base.digits(math.max(before, Base.now + ARGV[1])))
if before <= Base.now then Base.notify('c') end
return redis.call('HGET', S.meta, 'events') or 0

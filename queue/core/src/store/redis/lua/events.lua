-- Reads the log of events.
-- ARGV: the number of the last batch seen. Gives: the first batch's number, batches.
local before = tonumber(redis.call('HGET', S.meta, 'events') or 0) - redis.call('LLEN', S.events)
local index = math.max(tonumber(ARGV[1]) - before, 0)
return { before + index + 1, redis.call('LRANGE', S.events, index, index + 31) }

-- Counts the jobs that an ordinary claim could take, parked ones aside.
-- Keys: shard, queue.
local stale = tonumber(redis.call('HGET', Q.counts, 'ready_stale') or 0)
return redis.call('LLEN', Q.ready) - stale + redis.call('ZLEXCOUNT', Q.lanes, '[h', '(m')

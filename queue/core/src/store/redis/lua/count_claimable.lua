-- Counts the ready jobs that wait only for a worker.
local stale = tonumber(redis.call('HGET', Q.counts, 'ready_stale') or 0)
return redis.call('LLEN', Q.ready) - stale + redis.call('ZLEXCOUNT', Q.classes, '[h', '(m')

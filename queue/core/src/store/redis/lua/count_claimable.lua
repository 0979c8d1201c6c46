-- Counts the ready jobs that wait only for a worker. The second number of `turns` counts those of tenants.
local stale, turns = unpack(redis.call('HMGET', Q.counts, 'ready_stale', 'turns'))
local of_tenants = string.match(turns or '0 0', '^%d+ (%d+)')
return redis.call('LLEN', Q.ready) - (stale or 0) + redis.call('ZLEXCOUNT', Q.classes, '[h', '(m') + of_tenants

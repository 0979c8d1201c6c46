-- Reads the members and the cluster's state.
-- Keys: shard. Gives: what `Cluster.snapshot` gives.
local format = tonumber(redis.call('HGET', S.meta, 'format') or FORMAT)
return format == FORMAT and Cluster.snapshot() or redis.error_reply('NEWER ' .. tostring(format))

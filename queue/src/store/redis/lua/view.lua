-- Reads the cluster.
-- Keys: shard. Gives: the view.
local format = tonumber(redis.call('HGET', S.meta, 'format') or FORMAT)
return format == FORMAT and Board.view() or redis.error_reply('NEWER ' .. tostring(format))

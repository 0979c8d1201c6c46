-- Looks whether migrate.lua has work to do. It only reads, so a server that takes no writes can answer it.
-- Gives: 1 if so.
local meta = redis.call('HMGET', S.meta, 'format', 'migrating')
if tonumber(meta[1] or 0) > FORMAT then return redis.error_reply('FORMAT ' .. meta[1]) end
-- Format 1 did not mark a shard to which only state was written.
local has_old_state = redis.call('TYPE', S.state).ok == 'hash'
return (meta[1] == '1' or meta[2] or has_old_state or redis.call('EXISTS', S.v1_cancelled) == 1) and 1 or 0

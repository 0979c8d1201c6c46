-- Ends the script unless the shard has this format. A script that writes marks an empty shard with it, and names it.
--
-- It also shuts requests out of an unfinished import, and lets an export know of a write: see unchanged.lua.
do
  local meta = redis.call('HMGET', S.meta, 'format', 'migrating', 'importing', 'exporting')
  if meta[2] or (meta[1] and tonumber(meta[1]) ~= FORMAT) then return redis.error_reply('FORMAT ' .. meta[1]) end
  if meta[3] and ROLE ~= 'Import' then return redis.error_reply('IMPORTING unfinished') end
  if meta[4] and WRITES and ROLE ~= 'Transient' then redis.call('HDEL', S.meta, 'exporting') end
  if WRITES and not meta[1] then redis.call('HSET', S.meta, 'format', FORMAT, 'origin', Base.new_origin()) end
end

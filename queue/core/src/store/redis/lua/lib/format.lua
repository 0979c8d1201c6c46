-- Ends the script unless the shard has this format. A script that writes marks an empty shard with it, and names it.
do
  local meta = redis.call('HMGET', S.meta, 'format', 'migrating')
  if meta[2] or (meta[1] and tonumber(meta[1]) ~= FORMAT) then return redis.error_reply('FORMAT ' .. meta[1]) end
  if WRITES and not meta[1] then redis.call('HSET', S.meta, 'format', FORMAT, 'origin', Base.new_origin()) end
end

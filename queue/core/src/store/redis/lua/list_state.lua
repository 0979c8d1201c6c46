-- Reads state in the order of its keys, until the reply is full.
-- ARGV: the bounds of the keys, as ZRANGEBYLEX takes them. Gives: keys with their values.
local entries, size = {}, 0
for n, key in ipairs(redis.call('ZRANGEBYLEX', S.state_keys, ARGV[1], ARGV[2], 'LIMIT', 0, MAX_JOBS)) do
  entries[n] = { key, redis.call('GET', Base.key('state', key)) or '' }
  size = size + #entries[n][2]
  if size >= MAX_BYTES then break end
end
return entries

-- Reads the oldest messages for one address. It reads them one by one, since each may be large.
-- ARGV: the address, and how many bytes are enough. Gives: this shard's name, and each number and message.
local address, room = ARGV[1], tonumber(ARGV[2])
local messages, rank = {}, redis.call('ZLEXCOUNT', S.messages, '-', '(' .. address .. '\0')
while room > 0 and #messages < MAX_JOBS do
  local entry = redis.call('ZRANGE', S.messages, rank + #messages, rank + #messages)[1]
  if not Base.starts(entry, address .. '\0') then break end
  local hex, message = string.sub(entry, #address + 2, #address + 15), string.sub(entry, #address + 16)
  if message == 'j' then message = redis.call('GET', Base.key('message', hex)) or '' end
  messages[#messages + 1] = { tonumber(hex, 16), message }
  room = room - #message
end
return { redis.call('HGET', S.meta, 'origin') or '', messages }

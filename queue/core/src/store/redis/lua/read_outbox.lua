-- Reads the oldest messages for one address. It reads them one by one, since each may be large.
-- Keys: shard. ARGV: the address, and how many bytes are enough. Gives: this shard's name, and each number and message.
local address, room = ARGV[1], tonumber(ARGV[2])
local messages, rank = {}, redis.call('ZLEXCOUNT', S.outbox, '-', '(' .. address .. '\0')
while room > 0 and #messages < MAX_JOBS do
  local entry = redis.call('ZRANGE', S.outbox, rank + #messages, rank + #messages)[1]
  if not Base.starts(entry, address .. '\0') then break end
  local number = tonumber(string.sub(entry, #address + 2, #address + 15), 16)
  messages[#messages + 1] = { number, string.sub(entry, #address + 16) }
  room = room - #entry
end
return { redis.call('HGET', S.meta, 'origin') or '', messages }

-- Reads the oldest letters for one address, singly, since each may be large.
-- Keys: shard. ARGV: the address, how many bytes are enough. Gives: this shard's name, letters with their numbers.
local address, room = ARGV[1], tonumber(ARGV[2])
local letters, rank = {}, redis.call('ZLEXCOUNT', S.outbox, '-', '(' .. address .. '\0')
while room > 0 and #letters < BATCH do
  local entry = redis.call('ZRANGE', S.outbox, rank + #letters, rank + #letters)[1]
  if not Base.starts(entry, address .. '\0') then break end
  local number = tonumber(string.sub(entry, #address + 2, #address + 15), 16)
  letters[#letters + 1] = { number, string.sub(entry, #address + 16) }
  room = room - #entry
end
return { redis.call('HGET', S.meta, 'origin') or '', letters }

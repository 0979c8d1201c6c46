#!lua flags=allow-oom
-- Moves the oldest messages of a list to the stream of those taken, which gives each an id.
-- Keys: the list, the stream. ARGV: the last id that the caller has, the most messages, the most bytes.
-- Gives: id, message, id, message... from the stream first, where another feeder may have left some.
local list, taken, most, room = KEYS[1], KEYS[2], tonumber(ARGV[2]), tonumber(ARGV[3])
local CHUNK, reply, after = 16, {}, ARGV[1]

local function wanted()
  return room > 0 and math.min(CHUNK, most - #reply / 2) or 0
end

local function give(id, message)
  local count = #reply
  reply[count + 1], reply[count + 2], room = id, message, room - #message
end

while wanted() > 0 do
  local entries = redis.call('XRANGE', taken, '(' .. after, '+', 'COUNT', wanted())
  if #entries == 0 then break end
  for _, entry in ipairs(entries) do give(entry[1], entry[2][2]) end
  after = entries[#entries][1]
end
-- No replica may have those yet, and the caller's WAIT covers only what came before a write of its own.
-- This is such a write, and changes nothing.
if #reply > 0 and ARGV[1] == '0' then
  redis.pcall('XGROUP', 'CREATE', taken, 'thallo', '$')
  redis.pcall('XGROUP', 'DESTROY', taken, 'thallo')
end

-- A script has no rollback, so a message leaves the list only once the stream has it.
while wanted() > 0 do
  local messages = redis.call('LRANGE', list, -wanted(), -1)
  if #messages == 0 then break end
  for i = #messages, 1, -1 do give(redis.call('XADD', taken, '*', 'm', messages[i]), messages[i]) end
  redis.call('LTRIM', list, 0, -#messages - 1)
end
return reply

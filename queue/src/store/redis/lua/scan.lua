-- Lists some ids from one of a queue's structures, newest first.
-- Keys: shard, queue. ARGV: the structure, where to go on or '', the letter of the end to list.
-- Gives: ids, and where to go on if there are more.
local name, from, letter = unpack(ARGV)
local key, ids = Q[name], {}

if name == 'held' then return { redis.call('HKEYS', key), false } end

if name == 'links' then
  local page = redis.call('HSCAN', key, from == '' and 0 or from, 'COUNT', BATCH / 2)
  for i = 1, #page[2], 2 do ids[#ids + 1] = page[2][i] end
  return { ids, page[1] ~= '0' and page[1] }
end

if name == 'ready' or name == 'done' then
  -- Entries are numbered as they are pushed, so neither new ones nor claims move the cursor.
  local pushed = tonumber(redis.call('HGET', Q.counts, name .. '_pushed') or 0)
  local offset = from == '' and 0 or pushed - tonumber(from)
  local entries = redis.call('LRANGE', key, -offset - (name == 'ready' and BATCH or 32), -offset - 1)
  for i = #entries, 1, -1 do
    if #ids >= BATCH then break end
    offset = offset + 1
    if name == 'ready' then
      ids[#ids + 1] = entries[i]
    elseif Base.starts(entries[i], letter) then
      local batch = {}
      for id in string.gmatch(string.sub(entries[i], 10), '[^\n]+') do batch[#batch + 1] = id end
      for n = #batch, 1, -1 do ids[#ids + 1] = batch[n] end
    end
  end
  return { ids, offset < redis.call('LLEN', key) and Base.digits(pushed - offset) }
end

local entries = redis.call('ZREVRANGEBYLEX', key, from == '' and '+' or '(' .. from, '-', 'LIMIT', 0, BATCH)
for i, entry in ipairs(entries) do ids[i] = string.match(entry, '\n(.*)') end
return { ids, #entries == BATCH and entries[BATCH] }

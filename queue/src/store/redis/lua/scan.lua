-- Lists some ids from one of a queue's structures, newest first.
-- Keys: shard, queue. ARGV: the structure, where to go on or '', the letter of the end to list.
-- Gives: ids, where to go on after each, and where to go on after all if there are more.
local name, from, letter = unpack(ARGV)
local key, ids, after = Q[name], {}, {}

local function list(id, place)
  ids[#ids + 1], after[#after + 1] = id, place
end

if name == 'held' then
  local held = redis.call('HKEYS', key)
  table.sort(held)
  for i = #held, 1, -1 do
    if from == '' or held[i] < from then list(held[i], held[i]) end
  end
  return { ids, after, false }
end

-- A place in the next three is a number, and how far into what stands there.
local number, within = string.match(from, '^(%-?%d+) ?(.*)$')

if name == 'links' then
  local page = redis.call('HSCAN', key, number or 0, 'COUNT', BATCH / 2)
  local links, previous = page[2], {}
  for i = 2, #links, 2 do previous[i / 2] = string.match(links[i], '\n([^\n]*)') end
  for i, link in ipairs(Base.each('HMGET', key, previous)) do
    local id = links[2 * i - 1]
    if id == within then
      ids, after = {}, {}
    -- A head is in a line too, and is listed from there.
    elseif Base.starts(link, id .. '\n') then
      list(id, (number or 0) .. ' ' .. id)
    end
  end
  return { ids, after, page[1] ~= '0' and page[1] }
end

if name == 'ready' or name == 'done' then
  -- Entries are numbered as they are pushed, so neither new ones nor claims move the cursor.
  local pushed = tonumber(redis.call('HGET', Q.counts, name .. '_pushed') or 0)
  local offset = number and math.max(pushed - tonumber(number), 0) or 0
  local entries = redis.call('LRANGE', key, -offset - (name == 'ready' and BATCH or 32), -offset - 1)
  for i = #entries, 1, -1 do
    if #ids >= BATCH then break end
    if name == 'ready' then
      list(entries[i], Base.digits(pushed - offset - 1))
    elseif Base.starts(entries[i], letter) then
      local batch, place = {}, Base.digits(pushed - offset) .. ' '
      for id in string.gmatch(string.sub(entries[i], 10), '[^\n]+') do batch[#batch + 1] = id end
      for n = (i == #entries and tonumber(within) or 0) + 1, #batch do list(batch[#batch + 1 - n], place .. n) end
    end
    offset = offset + 1
  end
  return { ids, after, offset < redis.call('LLEN', key) and Base.digits(pushed - offset) }
end

local entries = redis.call('ZREVRANGEBYLEX', key, from == '' and '+' or '(' .. from, '-', 'LIMIT', 0, BATCH)
for _, entry in ipairs(entries) do list(string.match(entry, '\n(.*)'), entry) end
return { ids, after, #entries == BATCH and entries[BATCH] }

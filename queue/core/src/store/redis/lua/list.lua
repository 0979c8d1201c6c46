-- Lists some ids from one of a queue's keys, newest first.
-- ARGV: that key's name in `Q`; a cursor, or ''; the code of the end to list, for `Q.done`.
-- Gives: ids; the cursor after each; and the cursor of the next page, if there is one.
local name, from, code = unpack(ARGV)
local key, ids, after = Q[name], {}, {}

local function list(id, cursor)
  ids[#ids + 1], after[#after + 1] = id, cursor
end

if name == 'claimed' then
  local held = redis.call('HKEYS', key)
  table.sort(held)
  for i = #held, 1, -1 do
    if from == '' or held[i] < from then list(held[i], held[i]) end
  end
  return { ids, after, false }
end

-- For the next five keys, a cursor is the number of a page or an entry, and then how far into that it has come.
local number, within = string.match(from, '^(%-?%d+) ?(.*)$')

-- Each of these takes fields and values of its hash, and gives the ids to list.
local Scanned = {}

-- A job that does not wait behind the head of its group is listed from the key in which it waits. The cursor's job is
-- kept even so, since it marks where to go on.
function Scanned.links(fields)
  local previous, blocked = {}, {}
  for n = 1, #fields / 2 do previous[n] = string.match(fields[2 * n], '\n([^\n]*)') end
  for n, link in ipairs(Base.each('HMGET', Q.links, previous)) do
    local id = fields[2 * n - 1]
    if id == within or Base.starts(link, id .. '\n') then blocked[#blocked + 1] = id end
  end
  return blocked
end

function Scanned.line_chunks(fields)
  local found = {}
  for n = 2, #fields, 2 do Chunks.list(fields[n], 1, found) end
  return found
end

function Scanned.tenants(fields)
  local found = {}
  for n = 2, #fields, 2 do
    local tenant = Tenants.decode(fields[n - 1], fields[n])
    Chunks.list(tenant.jobs, tenant.offset, found)
  end
  return found
end

if Scanned[name] then
  -- A field of `Q.links` is one job, and a field of the other two is up to a whole chunk.
  local page = redis.call('HSCAN', key, number or 0, 'COUNT', MAX_JOBS / (name == 'links' and 2 or 10))
  for _, id in ipairs(Scanned[name](page[2])) do
    if id == within then ids, after = {}, {} else list(id, (number or 0) .. ' ' .. id) end
  end
  return { ids, after, page[1] ~= '0' and page[1] }
end

if name == 'ready' or name == 'done' then
  -- Entries are numbered as they are pushed, so neither new ones nor claims move the cursor.
  local pushed = tonumber(redis.call('HGET', Q.counts, name .. '_pushed') or 0)
  local offset = number and math.max(pushed - tonumber(number), 0) or 0
  local entries = redis.call('LRANGE', key, -offset - (name == 'ready' and MAX_JOBS or 32), -offset - 1)
  for i = #entries, 1, -1 do
    if #ids >= MAX_JOBS then break end
    if name == 'ready' then
      list(entries[i], Base.digits(pushed - offset - 1))
    elseif Base.starts(entries[i], code) then
      local finished, cursor = {}, Base.digits(pushed - offset) .. ' '
      for id in string.gmatch(string.sub(entries[i], 10), '[^\n]+') do finished[#finished + 1] = id end
      local listed = i == #entries and tonumber(within) or 0
      for n = listed + 1, #finished do list(finished[#finished + 1 - n], cursor .. n) end
    end
    offset = offset + 1
  end
  return { ids, after, offset < redis.call('LLEN', key) and Base.digits(pushed - offset) }
end

local function newest(set)
  return redis.call('ZREVRANGEBYLEX', set, from == '' and '+' or '(' .. from, '-', 'LIMIT', 0, MAX_JOBS)
end

local entries = newest(key)
if name == 'dead' and redis.call('EXISTS', Q.halted) == 1 then
  for _, entry in ipairs(newest(Q.halted)) do entries[#entries + 1] = entry end
  -- Lua compares text by the server's locale. Only the sort keys are compared, which are hex, so that cannot matter.
  table.sort(entries, function(a, b) return string.sub(a, 1, 26) > string.sub(b, 1, 26) end)
  entries = { unpack(entries, 1, math.min(#entries, MAX_JOBS)) }
end
for _, entry in ipairs(entries) do list(string.match(entry, '\n(.*)'), entry) end
return { ids, after, #entries == MAX_JOBS and entries[MAX_JOBS] }

-- Lists the next jobs of `Q.ready` or `Q.done` for an export, and passes over the entries that are to be skipped.
--
-- If an id is to be skipped N times, its first N entries are stale. The export may not change those counts, so it
-- counts the entries that it has passed in a hash of its own, which expires if the export is killed.
--
-- ARGV: the token; a name for this export's hash; 'ready' or 'done'; the index of the first entry to read.
-- Gives: ids; and the next index, if the list goes on.
local DAY = 86400
local passed, name, index = Base.key('export_skips', ARGV[2]), ARGV[3], tonumber(ARGV[4])
local list, length, listed = Q[name], redis.call('LLEN', Q[name]), {}

-- An entry of `Q.done` may have one id or a thousand, so it reads few entries at first.
local count = name == 'ready' and MAX_JOBS or 1
while index < length and #listed < MAX_JOBS do
  for _, entry in ipairs(redis.call('LRANGE', list, index, index + count - 1)) do
    if #listed >= MAX_JOBS then break end
    for id in string.gmatch(name == 'done' and string.sub(entry, 10) or entry, '[^\n]+') do listed[#listed + 1] = id end
    index = index + 1
  end
  count = 2 * count
end

local ids = {}
for n, skips in ipairs(Base.each('HMGET', name == 'done' and Q.done_skips or Q.ready_skips, listed)) do
  if not skips or redis.call('HINCRBY', passed, listed[n], 1) > tonumber(skips) then ids[#ids + 1] = listed[n] end
end
if index < length then redis.call('EXPIRE', passed, DAY) else redis.call('UNLINK', passed) end
return { ids, index < length and index }

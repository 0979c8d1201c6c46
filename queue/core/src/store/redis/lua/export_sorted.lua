-- Lists the next jobs of one of a queue's sorted sets for an export, or of several that are ordered by time, merged.
-- ARGV: the token; the last entry seen, or ''; the sets' names in `Q`.
-- Gives: ids; and the last entry, if there may be more.
local from, entries, ids = ARGV[2] == '' and '-' or '(' .. ARGV[2], {}, {}
for i = 3, #ARGV do
  for _, entry in ipairs(redis.call('ZRANGEBYLEX', Q[ARGV[i]], from, '+', 'LIMIT', 0, MAX_JOBS)) do
    entries[#entries + 1] = entry
  end
end
-- Lua compares text by the server's locale. Only the sort keys are compared, which are hex, so that cannot matter.
if #ARGV > 3 then table.sort(entries, function(a, b) return string.sub(a, 1, 26) < string.sub(b, 1, 26) end) end
for n = 1, math.min(#entries, MAX_JOBS) do ids[n] = string.match(entries[n], '\n(.*)') end
return { ids, entries[MAX_JOBS] or false }

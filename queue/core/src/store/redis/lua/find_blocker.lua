-- Finds the job that a waiting one has to wait for. lib/groups.lua says what a link holds.
-- ARGV: its id, and the most jobs of its group to pass.
-- Gives: 'key', 'head' or 'ahead', and that job; or nothing.
local id, passed = ARGV[1], 0
local slot = redis.call('HGET', Q.unique_keys, id)
local holder = slot and string.match(redis.call('HGET', Q.uniques, slot) or '', '\n([^\n]*)')
if holder and holder ~= id then return { 'key', holder } end

local link = redis.call('HGET', Q.links, id)
while link do
  local previous = string.match(link, '\n([^\n]*)')
  link = redis.call('HGET', Q.links, previous)
  if not Base.starts(link, id .. '\n') then break end
  if passed >= tonumber(ARGV[2]) then return { 'ahead', id } end
  id, passed = previous, passed + 1
end
return passed > 0 and { 'head', id }

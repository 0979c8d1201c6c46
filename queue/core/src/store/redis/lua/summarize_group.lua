-- Counts a group's jobs, from its tail towards its head. lib/groups.lua says what a link holds.
-- ARGV: the group, and the most jobs to count.
-- Gives: how many it counted, and the head if it got there.
local tails, length, head = {}, 0, false
for tail in string.gmatch(redis.call('HGET', Q.tails, ARGV[1]) or '', '([^\t\n]+)\t') do
  table.insert(tails, 1, tail)
end
for _, id in ipairs(tails) do
  local link = redis.call('HGET', Q.links, id)
  repeat
    if length >= tonumber(ARGV[2]) then return { length, false } end
    length, head, id = length + 1, id, string.match(link, '\n([^\n]*)')
    link = redis.call('HGET', Q.links, id)
  until not Base.starts(link, head .. '\n')
end
return { length, head }

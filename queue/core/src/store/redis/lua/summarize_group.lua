-- Counts a group's jobs, from its tail towards its head. lib/groups.lua says what a link holds.
-- Keys: shard, queue. ARGV: the group, and the most jobs to count.
-- Gives: how many it counted, and the head if it got there.
local id, length, most = redis.call('HGET', Q.tails, ARGV[1]), 1, tonumber(ARGV[2])
if not id then return { 0, false } end
local link = redis.call('HGET', Q.links, id)
while true do
  local previous = string.match(link, '\n([^\n]*)')
  link = redis.call('HGET', Q.links, previous)
  if not Base.starts(link, id .. '\n') then return { length, id } end
  if length >= most then return { length, false } end
  id, length = previous, length + 1
end

-- Lists the jobs of some of a queue's groups for an export, each list from its head on. Only a list's tail is known, so
-- it first walks back to the head. lib/groups.lua says what a link holds.
-- ARGV: the token; 1 if it is past the head of the first list; the job of that list to go on from; other lists' tails.
-- Gives: for each job the index of its list, its id, and the job before it; how many lists it has finished; and, if
--        that is not all, the first two arguments with which to go on.
local is_past_head, members, steps = ARGV[2] == '1', {}, 0
for list = 0, #ARGV - 3 do
  local id = ARGV[list + 3]
  while id ~= '' do
    if steps == MAX_JOBS then return { members, list, { is_past_head and 1 or 0, id } } end
    local following, previous = string.match(redis.call('HGET', Q.links, id), '^([^\n]*)\n([^\n]*)')
    local is_blocked = Base.starts(redis.call('HGET', Q.links, previous), id .. '\n')
    if is_blocked and not is_past_head then
      id = previous
    else
      members[#members + 1] = { list, id, is_blocked and previous }
      id, is_past_head = following, true
    end
    steps = steps + 1
  end
  is_past_head = false
end
return { members, #ARGV - 2, false }

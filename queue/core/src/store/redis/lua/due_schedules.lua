-- Reads the schedules whose next runs have come.
-- ARGV: where to start in the index, as ZRANGEBYLEX takes it.
-- Gives: now; each name and value; and when the schedule after those is due, if there is one.
local beyond = string.format('(%012x', Base.now + 1)
local entries = redis.call('ZRANGEBYLEX', S.due_schedules, ARGV[1], beyond, 'LIMIT', 0, MAX_JOBS)
local found = Schedules.read(entries, 13)
local after = #found > 0 and '(' .. entries[#found] or ARGV[1]
local following = redis.call('ZRANGEBYLEX', S.due_schedules, after, '+', 'LIMIT', 0, 1)[1]
return { Base.now, found, following and tonumber(string.sub(following, 1, 12), 16) or false }

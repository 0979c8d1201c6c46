-- Stores some of a queue's staged follow-ups (see lib/effects.lua).
-- Gives: 1 if more are left.
local list = redis.call('LINDEX', Q.staged, 0)
while list and Insert.list_if_room(list) do
  redis.call('LTRIM', Q.staged, 1, -1)
  list = redis.call('LINDEX', Q.staged, 0)
end
if not list then redis.call('SREM', S.staged_queues, Base.queue) end
Uniques.save()
Waits.save()
Groups.save()
Flow.save()
Positions.save()
return list and 1 or 0

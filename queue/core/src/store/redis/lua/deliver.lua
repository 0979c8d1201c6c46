-- Applies those of an outbox's messages that this shard has not had yet.
-- Its queue is their address.
-- ARGV: their origin, and the number of messages. Then each message's number,
--       and one of: 'j' and a list of follow-ups; 'e', a wait's key and an end; 'r', the id of a `then` job to
--       release and its new status.
local read = Base.reader(1)
local origin, never = read(), string.format('%012x', NEVER)

-- Makes a `then` job ready, unless an operator has cancelled or deleted it meanwhile.
local function release(id, status)
  Positions.flush()
  local position = Positions.by_id:get(id)
  if not (Base.starts(position, 's') and string.sub(position, 11, 22) == never) then return end
  -- Its id may have gone to a debounced job by now, which waits at the same time for another reason.
  if Debounce.jobs:get(id) then return end
  Positions.remove(id)
  Records.write_statuses({ [Records.find(id)] = { id, status } })
  Groups.join(id, string.sub(position, 2, 10), string.sub(position, 37))
end

local field = 'had\n' .. origin .. '\n' .. Base.queue
local delivered = tonumber(redis.call('HGET', S.meta, field) or 0)
Due.promote()
for _ = 1, read() do
  local number, kind = tonumber((read())), read()
  if kind == 'j' then
    local list = read()
    if number > delivered then Insert.list(list) end
  else
    local name, detail = read(), read()
    if number > delivered then (kind == 'e' and Waits.count or release)(name, detail) end
  end
  delivered = math.max(delivered, number)
end
redis.call('HSET', S.meta, field, Base.digits(delivered))
Uniques.save()
Waits.save()
Groups.save()
Flow.save()
Positions.save()

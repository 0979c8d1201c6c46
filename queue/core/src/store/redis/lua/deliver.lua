-- Applies those of an outbox's messages that this shard has not had yet.
-- Its queue is their address.
-- ARGV: their origin, and the number of messages. Then each message's number,
--       and one of the letters of `KINDS` below, with its arguments.
-- Gives: for each signal that was new, the number of its message and what became of it.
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

-- For each kind of message, the function that applies it, and how many arguments that takes.
local KINDS = {
  j = { Insert.list, 1 },
  e = { Waits.count, 2 },
  r = { release, 2 },
  s = { Steps.deliver, 3 },
  g = { Signals.receive, 5 },
}

local field, signals = 'had\n' .. origin .. '\n' .. Base.queue, {}
local delivered = tonumber(redis.call('HGET', S.meta, field) or 0)
Due.promote()
for _ = 1, read() do
  local number, kind, arguments = tonumber((read())), read(), {}
  for n = 1, KINDS[kind][2] do arguments[n] = read() end
  if number > delivered then
    local outcome = KINDS[kind][1](unpack(arguments))
    if kind == 'g' then signals[#signals + 1] = { number, outcome } end
  end
  delivered = math.max(delivered, number)
end
redis.call('HSET', S.meta, field, Base.digits(delivered))
Signals.save()
Uniques.save()
Waits.save()
Groups.save()
Flow.save()
Positions.save()
return signals

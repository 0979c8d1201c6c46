-- Applies the letters that this shard has not had yet.
-- Keys: shard, and the queue that is their address.
-- ARGV: that queue or '', their origin, the time at which a waiting job is due, how many letters, then for each
--       its number and one of: 'j' and a batch; 'e', a wait's key and an end; 'r', a job's id and its status.
local read = Base.reader(1)
local queue, origin, never = read(), read(), string.format('%012x', (read()))
local newer = Base.refuse_newer()
if newer then return newer end

local function release(id, status)
  Lines.flush()
  local seat = Lines.seats:get(id)
  if not (Base.starts(seat, 's') and string.sub(seat, 11, 22) == never) then return end
  Lines.unseat(id)
  redis.call('HSET', S.status, id, status)
  Groups.join(id, string.sub(seat, 2, 10), string.sub(seat, 37))
end

local field = 'had\n' .. origin .. '\n' .. queue
local had = tonumber(redis.call('HGET', S.meta, field) or 0)
Due.promote()
for _ = 1, read() do
  local number, kind = tonumber((read())), read()
  if kind == 'j' then
    local store = Intake.batch(queue, read)
    if number > had then store() end
  else
    local name, detail = read(), read()
    if number > had then (kind == 'e' and Waits.count or release)(name, detail) end
  end
  had = math.max(had, number)
end
redis.call('HSET', S.meta, field, Base.digits(had))
Uniques.save()
Waits.save()
Groups.save()
Lines.save(queue)

-- Moves scheduled and retrying jobs to their lanes once they are due.
local Due = {}

-- Moves at most `BATCH`. Says whether any job was waiting, due or not.
function Due.promote()
  if redis.call('EXISTS', Q.scheduled, Q.retrying) == 0 then return false end
  local sets, bound = { Q.scheduled, Q.retrying }, string.format('(%012x', Base.now + 1)
  local a = redis.call('ZRANGEBYLEX', sets[1], '-', bound, 'LIMIT', 0, BATCH)
  local b = redis.call('ZRANGEBYLEX', sets[2], '-', bound, 'LIMIT', 0, BATCH)
  local ids, taken = {}, { 0, 0 }
  for i = 1, math.min(#a + #b, BATCH) do
    local first, second = a[taken[1] + 1], b[taken[2] + 1]
    -- Only the places are compared: they are hex, so the server's locale cannot reorder them.
    local from = first and (not second or string.sub(first, 1, 26) < string.sub(second, 1, 26)) and 1 or 2
    taken[from] = taken[from] + 1
    ids[i] = Lines.id_of(from == 1 and first or second)
  end
  Lines.seats:fetch(ids)
  for _, id in ipairs(ids) do
    local seat = Lines.seats:get(id)
    Lines.seats:set(id, false)
    Groups.join(id, string.sub(seat, 2, 10), string.sub(seat, 37))
  end
  for i, set in ipairs(sets) do
    if taken[i] > 0 then redis.call('ZREMRANGEBYRANK', set, 0, taken[i] - 1) end
  end
  return true
end

-- The milliseconds until the next job is due, or false if none waits.
function Due.soonest()
  local soonest = false
  for _, set in ipairs({ Q.scheduled, Q.retrying }) do
    local first = redis.call('ZRANGE', set, 0, 0)[1]
    if first then
      soonest = math.min(soonest or math.huge, math.max(tonumber(string.sub(first, 1, 12), 16) - Base.now, 0))
    end
  end
  return soonest
end

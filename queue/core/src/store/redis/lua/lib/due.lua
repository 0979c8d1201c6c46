-- Makes scheduled and retrying jobs ready once they are due.
local Due = {}

-- Moves as many as one request may, the earliest first. Says whether there was any such job, due or not.
function Due.promote()
  if redis.call('EXISTS', Q.scheduled, Q.retrying) == 0 then return false end
  local sets, bound = { Q.scheduled, Q.retrying }, string.format('(%012x', Base.now + 1)
  local a = redis.call('ZRANGEBYLEX', sets[1], '-', bound, 'LIMIT', 0, MAX_JOBS)
  local b = redis.call('ZRANGEBYLEX', sets[2], '-', bound, 'LIMIT', 0, MAX_JOBS)
  local ids, taken = {}, { 0, 0 }
  for i = 1, math.min(#a + #b, MAX_JOBS) do
    local first, second = a[taken[1] + 1], b[taken[2] + 1]
    -- Lua compares text by the server's locale. Only the sort keys are compared, which are hex, so that cannot matter.
    local from = first and (not second or string.sub(first, 1, 26) < string.sub(second, 1, 26)) and 1 or 2
    taken[from] = taken[from] + 1
    ids[i] = Positions.id_of(from == 1 and first or second)
  end
  Positions.by_id:fetch(ids)
  if Positions.fetch_for_push then Positions.fetch_for_push(ids) end
  for _, id in ipairs(ids) do
    local position = Positions.by_id:get(id)
    Positions.by_id:set(id, false)
    Groups.join(id, string.sub(position, 2, 10), string.sub(position, 37))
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

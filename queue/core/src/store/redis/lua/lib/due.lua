-- Makes scheduled, retrying and waiting jobs ready once they are due.
local Due = {}

-- Moves as many as one request may, the earliest first. Says whether there was any such job, due or not.
function Due.promote()
  local sets = { Q.scheduled, Q.retrying, Q.waiting }
  if redis.call('EXISTS', unpack(sets)) == 0 then return false end
  local bound, due, ids, taken = string.format('(%012x', Base.now + 1), {}, {}, { 0, 0, 0 }
  for i, set in ipairs(sets) do due[i] = redis.call('ZRANGEBYLEX', set, '-', bound, 'LIMIT', 0, MAX_JOBS) end
  for n = 1, math.min(#due[1] + #due[2] + #due[3], MAX_JOBS) do
    local first, from
    for i = 1, #sets do
      local entry = due[i][taken[i] + 1]
      -- Lua compares text by the server's locale. Only the sort keys are compared, which are hex, so that is harmless.
      if entry and (not first or string.sub(entry, 1, 26) < string.sub(first, 1, 26)) then first, from = entry, i end
    end
    taken[from], ids[n] = taken[from] + 1, Positions.id_of(first)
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
  for _, set in ipairs({ Q.scheduled, Q.retrying, Q.waiting }) do
    local first = redis.call('ZRANGE', set, 0, 0)[1]
    if first then
      soonest = math.min(soonest or math.huge, math.max(tonumber(string.sub(first, 1, 12), 16) - Base.now, 0))
    end
  end
  return soonest
end

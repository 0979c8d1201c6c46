-- Keeps an index of the waiting jobs that have an expiry, for the whole shard.
--
--   Q.expiring  id -> its expiry, until the job ends. A 'w' before it means that it is suspended: the job has snoozed
--               or waited.
--   S.expiries  the queue, '\n' and the id of each waiting job whose expiry counts, by that time
local Expiry = { times = Hash.new(Q.expiring) }

do
  -- By id: the time with which the job is to be in the index, or false if it is to leave that.
  local times, indexed = Expiry.times, {}

  -- Sets the expiry of a waiting job. `false` clears it.
  function Expiry.set(id, text)
    times:set(id, text)
    indexed[id] = text and not Base.starts(text, 'w') and text
  end

  function Expiry.clear(id)
    if times:get(id) then Expiry.set(id, false) end
  end

  function Expiry.has_come(id)
    return (tonumber(times:get(id) or '') or math.huge) <= Base.now
  end

  -- Takes claimed jobs out of the index. Gives for each the time from which it may not start, or false.
  function Expiry.claimed(ids)
    local found = {}
    times:fetch(ids)
    for n, id in ipairs(ids) do
      found[n] = tonumber(times:get(id) or '') or false
      if found[n] then indexed[id] = false end
    end
    return found
  end

  -- `waiting` has the code of the transition of each of these jobs that has not ended.
  function Expiry.settled(ids, waiting)
    times:fetch(ids)
    for _, id in ipairs(ids) do
      local text, code = times:get(id), waiting[id]
      if text and not code then
        times:set(id, false)
      elseif text then
        local time = string.match(text, '%d+')
        Expiry.set(id, (code == 'z' or code == 'w') and 'w' .. time or code == 'r' and time or text)
      end
    end
  end

  function Expiry.save()
    local added, removed, soonest = {}, {}, math.huge
    for id, time in pairs(indexed) do
      local entry = Base.queue .. '\n' .. id
      if time then
        added[#added + 1], added[#added + 2], soonest = time, entry, math.min(soonest, tonumber(time))
      else
        removed[#removed + 1] = entry
      end
    end
    Base.each('ZADD', S.expiries, added)
    Base.each('ZREM', S.expiries, removed)
    if soonest <= Base.now + EXPIRY_HORIZON then Base.notify('x') end
    times:save()
  end
end

-- Unique keys. `Q.uniques` gives a key's job, after the time until which it outlasts that job.
-- `Q.unique_keys` gives the key of a job that has not ended. `Q.lapses` lists the other keys, by that time.
local Uniques = { jobs = Hash.new(Q.uniques), keys = Hash.new(Q.unique_keys) }

do
  local function read(key)
    local time, id = string.match(Uniques.jobs:get(key) or '', '^(%d+)\n(.*)$')
    return id, tonumber(time)
  end

  -- The job that holds `key`, if any does.
  function Uniques.holder(key)
    local id, time = read(key)
    return id and (time > Base.now or Uniques.keys:get(id) == key) and id
  end

  function Uniques.take(key, id, time)
    Uniques.jobs:set(key, time .. '\n' .. id)
    Uniques.keys:set(id, key)
  end

  -- For jobs that have ended.
  function Uniques.release(ids)
    if Uniques.keys:unused() then return end
    Uniques.keys:fetch(ids)
    for _, id in ipairs(ids) do
      local key = Uniques.keys:get(id)
      if key then
        Uniques.keys:set(id, false)
        local _, time = read(key)
        if time and time > Base.now then
          redis.call('ZADD', Q.lapses, Base.digits(time), key)
        else
          Uniques.jobs:set(key, false)
        end
      end
    end
  end

  -- Deletes some keys that nothing holds any more. Says whether there may be others.
  function Uniques.sweep()
    local keys = redis.call('ZRANGEBYSCORE', Q.lapses, '-inf', Base.now, 'LIMIT', 0, BATCH)
    for _, key in ipairs(keys) do
      if not Uniques.holder(key) then Uniques.jobs:set(key, false) end
    end
    Base.each('ZREM', Q.lapses, keys)
    return #keys == BATCH
  end

  function Uniques.save()
    Uniques.jobs:save()
    Uniques.keys:save()
  end
end

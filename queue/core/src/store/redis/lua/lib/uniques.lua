-- Unique keys: while one is taken, its queue stores no other job with that key.
--
--   Q.uniques              key -> until when it stays taken even if its job has ended, '\n', the job's id
--   Q.unique_keys          id -> key, for a job that has not ended
--   Q.unique_key_expiries  the keys of jobs that have ended, by when they are free
local Uniques = { jobs = Hash.new(Q.uniques), keys = Hash.new(Q.unique_keys) }

do
  local function read(key)
    local time, id = string.match(Uniques.jobs:get(key) or '', '^(%d+)\n(.*)$')
    return id, tonumber(time)
  end

  -- The job that has taken `key`, if it is taken.
  function Uniques.owner(key)
    local id, time = read(key)
    return id and (time > Base.now or Uniques.keys:get(id) == key) and id
  end

  function Uniques.take(key, id, time)
    Uniques.jobs:set(key, time .. '\n' .. id)
    Uniques.keys:set(id, key)
  end

  -- Frees the keys of jobs that have ended. A key with `unique_for` stays taken until that has run out.
  function Uniques.release(ids)
    if Uniques.keys:unused() then return end
    Uniques.keys:fetch(ids)
    for _, id in ipairs(ids) do
      local key = Uniques.keys:get(id)
      if key then
        Uniques.keys:set(id, false)
        local _, time = read(key)
        if time and time > Base.now then
          redis.call('ZADD', Q.unique_key_expiries, Base.digits(time), key)
        else
          Uniques.jobs:set(key, false)
        end
      end
    end
  end

  -- Deletes some of the keys that have expired. Says whether there may be more.
  function Uniques.delete_expired()
    local keys = redis.call('ZRANGEBYSCORE', Q.unique_key_expiries, '-inf', Base.now, 'LIMIT', 0, MAX_JOBS)
    for _, key in ipairs(keys) do
      if not Uniques.owner(key) then Uniques.jobs:set(key, false) end
    end
    Base.each('ZREM', Q.unique_key_expiries, keys)
    return #keys == MAX_JOBS
  end

  function Uniques.save()
    Uniques.jobs:save()
    Uniques.keys:save()
  end
end

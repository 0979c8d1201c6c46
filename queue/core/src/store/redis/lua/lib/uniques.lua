-- Unique keys: while one is taken, its queue stores no other job with that key.
--
-- A job's claim is 'f' for a follow-up or else 'p', until when the key stays taken, '\n', the task, '\n' and the key.
-- A key has a slot that producers share, '\n' and the key, and one for each plugin's follow-ups, which starts with the
-- plugin's name.
--
--   Q.uniques              slot -> until when it stays taken even if its job has ended, '\n', the job's id, '\n', task
--   Q.unique_keys          id -> slot, for a job that holds or waits for a key and has not ended
--   Q.successors           slot -> the debounced job that takes the key next, '\n' and its task
--   S.unique_key_expiries  the queue, '\n' and the slot of jobs that have ended, by when they are free
--
-- `promoted` lists the successors that have just got their keys.
local Uniques = { jobs = Hash.new(Q.uniques), keys = Hash.new(Q.unique_keys), successors = Hash.new(Q.successors),
  promoted = {}, UNKNOWN_TASK = 'thallo.unreadable' }

do
  local function read(slot)
    local time, id, task = string.match(Uniques.jobs:get(slot) or '', '^(%d+)\n([^\n]*)\n(.*)$')
    return id, tonumber(time), task
  end

  local function plugin_of(task)
    return string.match(task, '^[^.]*')
  end

  function Uniques.claim(text)
    local sender, time, task, key = string.match(text, '^(.)(%d+)\n([^\n]*)\n(.*)$')
    local claim = { time = tonumber(time), task = task, shared = '\n' .. key, is_follow_up = sender == 'f' }
    claim.private = plugin_of(task) .. claim.shared
    claim.own = claim.is_follow_up and claim.private or claim.shared
    return claim
  end

  -- The id, task and slot of a job whose hold on the key concerns this claim. With `only_live`, one that has not ended.
  function Uniques.holder(claim, only_live)
    for _, slot in ipairs({ claim.private, claim.shared }) do
      local id, time, task = read(slot)
      if id and ((time > Base.now and not only_live) or Uniques.keys:get(id) == slot) then
        local is_foreign = plugin_of(task) ~= plugin_of(claim.task) and task ~= Uniques.UNKNOWN_TASK
        if not (claim.is_follow_up and is_foreign) then return id, task, slot end
      end
    end
  end

  -- If an ended job still has the slot for `unique_for`, that time keeps running.
  function Uniques.take(claim, id)
    local time = math.max(select(2, read(claim.own)) or 0, claim.time)
    Uniques.jobs:set(claim.own, Base.digits(time) .. '\n' .. id .. '\n' .. claim.task)
    Uniques.keys:set(id, claim.own)
  end

  -- The id and task of the job that takes the key in this slot next, if there is one.
  function Uniques.successor(slot)
    return string.match(Uniques.successors:get(slot) or '', '^(.*)\n(.*)$')
  end

  function Uniques.wait_for(slot, id, task)
    Uniques.successors:set(slot, id .. '\n' .. task)
    Uniques.keys:set(id, slot)
  end

  local function release(id, slot)
    local _, time = read(slot)
    local successor, task = Uniques.successor(slot)
    if successor then Uniques.successors:set(slot, false) end
    if successor == id then return end
    if successor then
      Uniques.jobs:set(slot, Base.digits(time or 0) .. '\n' .. successor .. '\n' .. task)
      Uniques.promoted[#Uniques.promoted + 1] = successor
    elseif time and time > Base.now then
      redis.call('ZADD', S.unique_key_expiries, Base.digits(time), Base.queue .. '\n' .. slot)
    else
      Uniques.jobs:set(slot, false)
    end
  end

  -- Passes the keys of jobs that have ended to their successors, or else frees them. A key with `unique_for` stays
  -- taken until that has run out.
  function Uniques.release(ids)
    if not Uniques.keys:in_use() then return end
    Uniques.keys:fetch(ids)
    for _, id in ipairs(ids) do
      local slot = Uniques.keys:get(id)
      if slot then
        Uniques.keys:set(id, false)
        release(id, slot)
      end
    end
  end

  -- Frees the key of a job that an operator is deleting, whatever `unique_for` says. Call `Uniques.release` next.
  function Uniques.forget(claim, id)
    if read(claim.own) == id then Uniques.jobs:set(claim.own, false) end
  end

  -- Deletes some of the keys that have expired, in any queue. Says whether there may be more.
  function Uniques.delete_expired()
    local entries = redis.call('ZRANGEBYSCORE', S.unique_key_expiries, '-inf', Base.now, 'LIMIT', 0, MAX_JOBS)
    for _, entry in ipairs(entries) do
      local queue, slot = string.match(entry, '^([^\n]*)\n(.*)$')
      local time, id = string.match(redis.call('HGET', Base.key('uniques', queue), slot) or '', '^(%d+)\n([^\n]*)')
      if id and tonumber(time) <= Base.now and redis.call('HGET', Base.key('unique_keys', queue), id) ~= slot then
        redis.call('HDEL', Base.key('uniques', queue), slot)
      end
    end
    Base.each('ZREM', S.unique_key_expiries, entries)
    return #entries == MAX_JOBS
  end

  function Uniques.save()
    Uniques.jobs:save()
    Uniques.keys:save()
    Uniques.successors:save()
  end
end

-- How jobs end.
--
-- A job has a status once it has been settled. The status starts with a stamp: one code for the end ('s' succeeded,
-- 'd' dead, 'c' cancelled, '-' not ended) and 8 bytes of time. Lua does not read the counts and history that follow.
--
-- `Q.done` lists succeeded and cancelled jobs for retention, oldest first. Each entry is a stamp and many ids.
local Ends = { counters = { s = 'succeeded', c = 'cancelled' }, skips = Hash.new(Q.done_skips) }

function Ends.stamp(code, time)
  return struct.pack('>c1i8', code, time)
end

-- Gives the code and the time.
function Ends.read(stamp)
  return struct.unpack('>c1i8', stamp)
end

-- The job's status under a new stamp.
function Ends.with_stamp(id, stamp)
  return stamp .. string.sub(redis.call('HGET', S.status, id) or '', 10)
end

do
  local entries, entry, size, stamp, sub = {}, nil, 0, nil, string.sub

  -- Lists a succeeded or cancelled job for retention.
  function Ends.list(id, status)
    -- Most jobs have the same stamp as the one before, which saves reading it.
    local its_stamp = sub(status, 1, 9)
    if its_stamp ~= stamp then
      local code, time = Ends.read(status)
      if not entry or entry.code ~= code or math.abs(time - entry.first) > 1000 then
        entry, size = { code = code, first = time, last = time }, 0
        entries[#entries + 1] = entry
      end
      stamp, entry.last = its_stamp, math.max(time, entry.last)
    end
    size = size + 1
    entry[size] = id
  end

  -- For jobs that have just ended: frees their unique keys, and tells whoever waits for them. `codes` has, by id, the
  -- code of each end that is not a success.
  function Ends.follow_up(ids, codes)
    if #ids == 0 or redis.call('EXISTS', S.watches, S.awaited, Q.unique_keys) == 0 then return end
    Uniques.release(ids)
    Waits.ended(ids, codes)
    if redis.call('EXISTS', S.watches) == 0 then return end
    for _, watched in ipairs(Base.each('ZMSCORE', S.watches, ids)) do
      if watched then return Base.notify('d') end
    end
  end

  -- Deletes the records and steps of jobs that have already been taken out of their positions.
  function Ends.delete(ids)
    if #ids == 0 then return end
    Base.each('HDEL', S.jobs, ids)
    Base.each('HDEL', S.status, ids)
    Positions.counts:add('total', -#ids)
    if redis.call('EXISTS', S.steps) == 0 then return end
    local fields = {}
    for n, names in ipairs(Base.each('HMGET', S.steps, ids)) do
      fields[#fields + 1] = names and ids[n] or nil
      for name in string.gmatch(names or '', '\n[^\n]+') do fields[#fields + 1] = ids[n] .. name end
    end
    Base.each('HDEL', S.steps, fields)
  end

  -- Writes the new entries of `Q.done`. Call it before `Positions.save`, which writes the counts.
  function Ends.save()
    for _, ids in ipairs(entries) do
      redis.call('RPUSH', Q.done, Ends.stamp(ids.code, ids.last) .. table.concat(ids, '\n'))
      Positions.counts:add(Ends.counters[ids.code], #ids)
      Positions.counts:add('done_pushed', 1)
    end
    entries, entry, stamp = {}, nil, nil
    Ends.skips:save()
  end
end

-- How jobs end.
--
-- A job has a status once it has been settled. The status starts with a stamp: one code for the end ('s' succeeded,
-- 'd' dead, 'c' cancelled, '-' not ended) and 8 bytes of time. Then come its counts, in 4 bytes of attempts, 1 of
-- crashes and 1 of conflicts, and its history, which Lua does not read. It may end after the stamp or the counts.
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
function Ends.with_stamp(id, page, stamp)
  return stamp .. string.sub(Records.status(id, page) or '', 10)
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
  -- code of each end that is not a success. `outcome_of` is as `Waits.report` takes it.
  function Ends.follow_up(ids, codes, outcome_of)
    if #ids == 0 or redis.call('EXISTS', S.watched, S.awaited, Q.unique_keys) == 0 then return end
    Uniques.release(ids)
    Ends.announce(ids, codes, outcome_of)
  end

  -- The same, but it leaves their unique keys alone.
  function Ends.announce(ids, codes, outcome_of)
    Waits.ended(ids, codes, outcome_of)
    if redis.call('EXISTS', S.watched) == 0 then return end
    local watched = {}
    for n, expires in ipairs(Base.each('ZMSCORE', S.watched, ids)) do
      if expires and tonumber(expires) > Base.now then watched[#watched + 1] = ids[n] end
    end
    if #watched > 0 then Base.notify('d' .. table.concat(watched, '\n')) end
  end

  -- Deletes the records and steps of jobs that have already been taken out of their positions. `remembered_until` has,
  -- by a job's place in `ids`, until when its id is remembered if that was chosen.
  function Ends.delete(ids, remembered_until)
    if #ids == 0 then return end
    local forgotten, retired, retired_ids, latest = {}, {}, {}, 0
    for n, its_entry in ipairs(Records.delete(ids)) do
      local time, task = remembered_until[n] or 0, its_entry and string.match(its_entry, '\n.*')
      if task and time > Base.now then
        retired[#retired + 1] = ids[n]
        retired[#retired + 1] = 'r' .. Base.digits(time) .. task
        retired_ids[#retired_ids + 1], latest = ids[n], math.max(latest, time)
      else
        forgotten[#forgotten + 1] = ids[n]
      end
    end
    Base.each('HDEL', S.index, forgotten)
    Base.each('HSET', S.index, retired)
    if latest > 0 then redis.call('ZADD', S.retired, 'GT', Base.digits(latest), table.concat(retired_ids, '\n')) end
    Positions.counts:add('total', -#ids)
    if redis.call('EXISTS', S.step_names) == 0 then return end
    for n, names in ipairs(Base.each('HMGET', S.step_names, ids)) do
      if names then redis.call('UNLINK', Base.key('steps', ids[n])) end
    end
    Base.each('HDEL', S.step_names, ids)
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

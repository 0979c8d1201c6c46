-- How jobs end.
--
-- A status is a stamp (a letter for the end, or '-', and 8 bytes of time), then what Lua only
-- carries. A job that has never been settled has none. `Q.done` lists succeeded and cancelled
-- jobs, oldest first, many to an entry: a stamp, then ids.
local Ends = { counters = { s = 'succeeded', c = 'cancelled' }, skips = Hash.new(Q.done_skips) }

function Ends.stamp(letter, time)
  return struct.pack('>c1i8', letter, time)
end

-- Gives the letter and the time.
function Ends.read(stamp)
  return struct.unpack('>c1i8', stamp)
end

-- The job's status under a new stamp.
function Ends.restamped(id, stamp)
  return stamp .. string.sub(redis.call('HGET', S.status, id) or '', 10)
end

do
  local batches, batch, size, stamp, sub = {}, nil, 0, nil, string.sub

  -- Lists a succeeded or cancelled job for retention.
  function Ends.list(id, status)
    -- Most jobs ended in the same millisecond as the one before.
    local its_stamp = sub(status, 1, 9)
    if its_stamp ~= stamp then
      local letter, time = Ends.read(status)
      if not batch or batch.letter ~= letter or math.abs(time - batch.first) > 1000 then
        batch, size = { letter = letter, first = time, last = time }, 0
        batches[#batches + 1] = batch
      end
      stamp, batch.last = its_stamp, math.max(time, batch.last)
    end
    size = size + 1
    batch[size] = id
  end

  -- Frees the unique keys of `ids`, and tells whoever waits for one. `letters` has those that did not succeed.
  function Ends.announce(ids, letters)
    if #ids == 0 or redis.call('EXISTS', S.watches, S.awaited, Q.unique_keys) == 0 then return end
    Uniques.release(ids)
    Waits.ended(ids, letters)
    if redis.call('EXISTS', S.watches) == 0 then return end
    for _, watched in ipairs(Base.each('ZMSCORE', S.watches, ids)) do
      if watched then return Base.signal('d') end
    end
  end

  -- Removes what is stored of jobs that are in no line.
  function Ends.erase(ids)
    if #ids == 0 then return end
    Base.each('HDEL', S.jobs, ids)
    Base.each('HDEL', S.status, ids)
    Lines.counts:add('total', -#ids)
    if redis.call('EXISTS', S.steps) == 0 then return end
    local fields = {}
    for n, names in ipairs(Base.each('HMGET', S.steps, ids)) do
      fields[#fields + 1] = names and ids[n] or nil
      for name in string.gmatch(names or '', '\n[^\n]+') do fields[#fields + 1] = ids[n] .. name end
    end
    Base.each('HDEL', S.steps, fields)
  end

  -- Call it before `Lines.save`, which writes the counts.
  function Ends.save()
    for _, ids in ipairs(batches) do
      redis.call('RPUSH', Q.done, Ends.stamp(ids.letter, ids.last) .. table.concat(ids, '\n'))
      Lines.counts:add(Ends.counters[ids.letter], #ids)
      Lines.counts:add('done_pushed', 1)
    end
    batches, batch, stamp = {}, nil, nil
    Ends.skips:save()
  end
end

-- Where the jobs of one queue wait.
--
-- A claimable job of the plain lane is in the list `Q.ready`, and costs nothing more. Any other
-- waiting job has a seat: its kind (1 byte), lane (9), place (26), then a task or a group to join.
-- A place is a time and a number in hex, so that sorted sets order by their members' text alone.
local Lines = {
  PLAIN = 'i7fffffff',
  counts = Hash.new(Q.counts),
  seats = Hash.new(Q.seats),
  -- A list cannot drop an entry cheaply, so this counts those to skip, by id.
  skips = Hash.new(Q.ready_skips),
  sets = { q = Q.lanes, p = Q.parked, s = Q.scheduled, r = Q.retrying, d = Q.dead },
}

do
  local back, front, added, numbered = {}, {}, {}, nil

  local function member(id, seat)
    local kind = string.sub(seat, 1, 1)
    if kind == 'p' then return string.sub(seat, 37) .. '\0' .. string.sub(seat, 2, 36) .. '\n' .. id end
    return string.sub(seat, kind == 'q' and 2 or 11, 36) .. '\n' .. id
  end

  function Lines.id_of(entry)
    return string.match(entry, '\n(.*)')
  end

  function Lines.seat(id, kind, lane, time, extra, to_front)
    numbered = (numbered or Lines.counts:number('number')) + 1
    local place = string.format('%012x%014x', time, 2 ^ 52 + (to_front and -numbered or numbered))
    local seat = kind .. lane .. place .. extra
    Lines.seats:set(id, seat)
    local entries = added[kind] or {}
    added[kind], entries[#entries + 1] = entries, '0'
    entries[#entries + 1] = member(id, seat)
  end

  -- Makes a job claimable. Of jobs pushed to the front, the last one pushed is claimed first.
  function Lines.push(id, lane, to_front)
    Lines.pushed = true
    if lane == Lines.PLAIN then
      local side = to_front and front or back
      side[#side + 1] = id
    else
      Lines.urgent = Lines.urgent or Base.starts(lane, 'x')
      Lines.seat(id, 'q', lane, 0, '', to_front)
    end
  end

  -- `kind` is 's' for scheduled or 'r' for retrying.
  function Lines.delay(id, kind, lane, due, group)
    Lines.delayed = true
    Lines.seat(id, kind, lane, due, group)
  end

  -- Takes a job out of its seat, if it has one.
  function Lines.unseat(id)
    local seat = Lines.seats:get(id)
    if not seat then return false end
    local set = Lines.sets[string.sub(seat, 1, 1)]
    if set then redis.call('ZREM', set, member(id, seat)) end
    Lines.seats:set(id, false)
    return true
  end

  -- Keeps the size of the largest record that a claim may meet.
  function Lines.note_size(size)
    if size > Lines.counts:number('largest') then Lines.counts:set('largest', Base.digits(size)) end
  end

  function Lines.flush()
    if #back > 0 then Lines.counts:add('ready_pushed', #back) end
    Base.each('RPUSH', Q.ready, back)
    Base.each('LPUSH', Q.ready, front)
    for kind, entries in pairs(added) do Base.each('ZADD', Lines.sets[kind], entries) end
    back, front, added = {}, {}, {}
  end

  -- Writes everything. Signals the queue only if some node has found it empty since the last signal.
  function Lines.save(queue, exhausted)
    Lines.flush()
    if numbered then Lines.counts:set('number', Base.digits(numbered)) end
    local news = Lines.delayed or (Lines.pushed and not exhausted)
    local signal = Lines.urgent or (news and not Lines.counts:get('signalled'))
    if signal then Base.signal('w' .. queue) end
    if exhausted and Lines.counts:get('signalled') then
      Lines.counts:set('signalled', false)
    elseif signal and not exhausted then
      Lines.counts:set('signalled', '1')
    end
    Lines.seats:save()
    Lines.skips:save()
    Lines.counts:save()
  end
end

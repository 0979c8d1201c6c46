-- Where the jobs of one queue wait.
--
-- A priority class is 9 bytes that sort in the order of claiming: 'h' (high), 'i' (default), 'l' (low) or 'x'
-- (exclusive), and then the priority.
--
-- A claimable job of the default class is in the list `Q.ready`, and costs nothing more. Any other waiting job is in
-- a sorted set, and `Q.positions` has its position:
--
--   kind      1 byte    'q' claimable, 'p' parked, 's' scheduled, 'r' retrying, 'w' waiting, 'd' dead, 'h' halting its
--                       group, or 't' in its tenant's line
--   class     9 bytes
--   sort key  26 bytes  a time and then a number, in hex, so that a set orders its members by their text alone
--   the rest            the task that it is parked for, its tenant, or the group that it joins when it is due
--
-- The class of a tenant's parked job starts with a capital, so that a claim finds those jobs apart from the others.
--
-- groups.lua adds one more kind, for jobs that wait behind their group's head. While any job has a tenant, lines.lua
-- sets `Positions.put_in_line`, and `Positions.fetch_for_push` to load what that needs for many jobs at once.
local Positions = {
  DEFAULT_CLASS = 'i7fffffff',
  counts = Hash.new(Q.counts),
  by_id = Hash.new(Q.positions),
  -- A list cannot drop an entry from its middle cheaply. So this counts, by id, the entries of `Q.ready` to skip.
  skips = Hash.new(Q.ready_skips),
  sets = { q = Q.classes, p = Q.parked, s = Q.scheduled, r = Q.retrying, w = Q.waiting, d = Q.dead, h = Q.halted,
    t = Q.lines },
}

do
  local back, front, added, numbered = {}, {}, {}, nil

  -- A job's entry in its sorted set.
  local function member(id, position)
    local kind = string.sub(position, 1, 1)
    if kind == 'p' or kind == 't' then
      return string.sub(position, 37) .. '\0' .. string.sub(position, 2, 36) .. '\n' .. id
    end
    return string.sub(position, kind == 'q' and 2 or 11, 36) .. '\n' .. id
  end

  -- The id in an entry of a sorted set.
  function Positions.id_of(entry)
    return string.match(entry, '\n(.*)')
  end

  -- Adds a job to the sorted set of its kind.
  function Positions.add_sorted(id, kind, class, time, extra, to_front)
    numbered = (numbered or Positions.counts:number('number')) + 1
    local sort_key = string.format('%012x%014x', time, 2 ^ 52 + (to_front and -numbered or numbered))
    local position = kind .. class .. sort_key .. extra
    Positions.by_id:set(id, position)
    local entries = added[kind] or {}
    added[kind], entries[#entries + 1] = entries, '0'
    entries[#entries + 1] = member(id, position)
  end

  -- The class of a job that is waiting.
  function Positions.class_of(id)
    local position = Positions.by_id:get(id)
    return position and string.lower(string.sub(position, 2, 10)) or Positions.DEFAULT_CLASS
  end

  -- Makes a job claimable. Of jobs pushed to the front, the last one pushed is claimed first.
  function Positions.push(id, class, to_front)
    Positions.pushed = true
    if Positions.put_in_line and Positions.put_in_line(id, class, to_front) then return end
    if class == Positions.DEFAULT_CLASS then
      local side = to_front and front or back
      side[#side + 1] = id
    else
      Positions.must_notify = Positions.must_notify or Base.starts(class, 'x')
      Positions.add_sorted(id, 'q', class, 0, '', to_front)
    end
  end

  -- `kind` is 's' for scheduled or 'r' for retrying.
  function Positions.delay(id, kind, class, due, group)
    Positions.delayed = true
    Positions.add_sorted(id, kind, class, due, group)
  end

  -- For a job that waits for a signal or for children. Pools need to know only of a wait that has a deadline.
  function Positions.wait(id, class, deadline)
    Positions.delayed = Positions.delayed or deadline < NEVER
    Positions.add_sorted(id, 'w', class, deadline, '')
  end

  function Positions.park(id, class, task, has_tenant)
    Positions.add_sorted(id, 'p', has_tenant and string.gsub(class, '^.', string.upper) or class, 0, task)
  end

  -- Deletes a job's position, and takes it out of its sorted set. Says whether it had one.
  function Positions.remove(id)
    local position = Positions.by_id:get(id)
    if not position then return false end
    local set = Positions.sets[string.sub(position, 1, 1)]
    if set then redis.call('ZREM', set, member(id, position)) end
    Positions.by_id:set(id, false)
    return true
  end

  -- Writes the jobs that were added to the list and to the sets, so that later commands find them.
  function Positions.flush()
    if #back > 0 then Positions.counts:add('ready_pushed', #back) end
    Base.each('RPUSH', Q.ready, back)
    Base.each('LPUSH', Q.ready, front)
    for kind, entries in pairs(added) do Base.each('ZADD', Positions.sets[kind], entries) end
    back, front, added = {}, {}, {}
  end

  -- Writes everything, and tells the queue's pools of any news. Busy pools ask anyway, so ordinary news is sent only
  -- if some claim has found the queue empty since the last notification. `exhausted` says that this script's has.
  function Positions.save(exhausted)
    Positions.flush()
    if numbered then Positions.counts:set('number', Base.digits(numbered)) end
    local news = Positions.delayed or (Positions.pushed and not exhausted)
    local notify = Positions.must_notify or (news and not Positions.counts:get('signalled'))
    if notify then Base.notify('w' .. Base.queue) end
    if exhausted and Positions.counts:get('signalled') then
      Positions.counts:set('signalled', false)
    elseif notify and not exhausted then
      Positions.counts:set('signalled', '1')
    end
    Positions.by_id:save()
    Positions.skips:save()
    Positions.counts:save()
  end

  -- Call it last, after jobs were deleted. A queue with no jobs is no longer listed, and leaves no key behind.
  function Positions.forget_if_empty()
    if Positions.counts:number('total') > 0 then return end
    redis.call('SREM', S.queues, Base.queue)
    redis.call('UNLINK', Q.counts, Q.ready, Q.ready_skips, Q.done, Q.done_skips, Q.ring)
  end
end

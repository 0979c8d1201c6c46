-- Stores new jobs of the queue.
--
-- A job is three arguments: its id, its record, and either '' or how it is routed: its lane, when it is
-- due, '\n', until when its unique key holds, '\n', that key's length, '\n', the key, its group.
local Intake = {}

do
  local function route(text)
    local lane, due, time, length, rest = string.match(text, '^(.........)([^\n]*)\n(%d*)\n(%d+)\n(.*)$')
    return { lane = lane, due = tonumber(due), time = time, unique = string.sub(rest, 1, length),
      group = string.sub(rest, length + 1) }
  end

  local function place(id, to)
    if to.unique ~= '' then Uniques.take(to.unique, id, to.time) end
    if to.due and to.due > Base.now then
      Lines.delay(id, 's', to.lane, to.due, to.group)
    else
      Groups.join(id, to.lane, to.group)
    end
  end

  -- Stores `count` jobs from ARGV[first] on, but none whose position is in `marked`.
  -- `link` is '' or what waits for them. Gives a line for each job that was not stored: its position
  -- from 0, a space, and the id of the job that it duplicates.
  function Intake.store(queue, first, count, link, marked)
    local ids, routes, groups = {}, {}, {}
    for n = 1, count do
      local at = first + 3 * n - 3
      ids[n] = ARGV[at]
      if ARGV[at + 2] ~= '' then
        routes[n] = route(ARGV[at + 2])
        groups[#groups + 1] = routes[n].group ~= '' and routes[n].group or nil
      end
    end
    Groups.fetch(groups)
    local existing, seen, known, records, largest = Base.each('HMGET', S.jobs, ids), {}, {}, {}, 0
    for n, id in ipairs(ids) do
      local to = routes[n]
      local twin = (existing[n] or seen[id] or marked[n]) and id or to and to.unique ~= '' and Uniques.holder(to.unique)
      if twin then
        known[#known + 1] = (n - 1) .. ' ' .. twin
        if link ~= '' then Waits.report(link, 'u') end
      else
        local record, size = ARGV[first + 3 * n - 2], #records
        seen[id], records[size + 1], records[size + 2] = true, id, record
        if #record > largest then largest = #record end
        if link ~= '' then Waits.links:set(id, link) end
        if to then place(id, to) else Lines.push(id, Lines.PLAIN) end
      end
    end
    Base.each('HSET', S.jobs, records)
    if #records > 0 then redis.call('SADD', S.queues, queue) end
    Lines.note_size(largest)
    Lines.counts:add('total', #records / 2)
    return known
  end

  -- Reads a batch: its link, its number of jobs, and those. Gives the function that stores them.
  function Intake.batch(queue, read)
    local link, count = read(), tonumber((read()))
    local _, first = read(3 * count - 1)
    return function() Intake.store(queue, first, count, link, {}) end
  end
end

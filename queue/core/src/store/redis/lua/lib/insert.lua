-- Stores new jobs of the queue.
--
-- A job is three arguments: its id, its record and its route. The route is '' for a plain job. Otherwise it is:
--
--   class, due time, '\n', until when its unique key is taken, '\n', that key's length, '\n', the key, its group
local Insert = {}

do
  local function route(text)
    local class, due, time, length, rest = string.match(text, '^(.........)([^\n]*)\n(%d*)\n(%d+)\n(.*)$')
    return { class = class, due = tonumber(due), time = time, unique = string.sub(rest, 1, length),
      group = string.sub(rest, length + 1) }
  end

  local function place(id, to)
    if to.unique ~= '' then Uniques.take(to.unique, id, to.time) end
    if to.due and to.due > Base.now then
      Positions.delay(id, 's', to.class, to.due, to.group)
    else
      Groups.join(id, to.class, to.group)
    end
  end

  -- Stores `count` jobs from ARGV[first] on. `has_tombstone` says, by their number, which count as duplicates anyway.
  -- `link` names the wait that counts their ends, or is ''.
  -- Gives a line for each job that was not stored: its number from 0, a space, and the id of the job it duplicates.
  function Insert.store(queue, first, count, link, has_tombstone)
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
    local existing, seen, duplicates, records, largest = Base.each('HMGET', S.jobs, ids), {}, {}, {}, 0
    for n, id in ipairs(ids) do
      local to = routes[n]
      local original = (existing[n] or seen[id] or has_tombstone[n]) and id
        or to and to.unique ~= '' and Uniques.owner(to.unique)
      if original then
        duplicates[#duplicates + 1] = (n - 1) .. ' ' .. original
        if link ~= '' then Waits.report(link, 'u') end
      else
        local record, size = ARGV[first + 3 * n - 2], #records
        seen[id], records[size + 1], records[size + 2] = true, id, record
        if #record > largest then largest = #record end
        if link ~= '' then Waits.links:set(id, link) end
        if to then place(id, to) else Positions.push(id, Positions.DEFAULT_CLASS) end
      end
    end
    Base.each('HSET', S.jobs, records)
    if #records > 0 then redis.call('SADD', S.queues, queue) end
    Positions.note_size(largest)
    Positions.counts:add('total', #records / 2)
    return duplicates
  end

  -- Reads a list of follow-ups: its link, its number of jobs, and the jobs. Gives a function that stores them.
  function Insert.list(queue, read)
    local link, count = read(), tonumber((read()))
    local _, first = read(3 * count - 1)
    return function() Insert.store(queue, first, count, link, {}) end
  end
end

-- Counts the ends of a parent's follow-ups, and releases its `then` job when all have ended.
--
-- `S.awaited` has each follow-up's link: the key of its wait, '\n', and the address of the shard that has the wait.
-- `S.waits` has each wait: five counts (remaining, succeeded, dead, cancelled, duplicates), then the `then` job's
-- queue, '\n' and id. An end is a code from ends.lua, or 'u' for a duplicate.
local Waits = { links = Hash.new(S.awaited), all = Hash.new(S.waits) }

do
  local COUNTS, PLACES = '>I4I4I4I4I4', { s = 2, d = 3, c = 4, u = 5 }

  -- Keeps a wait that has follow-ups left. Any other is deleted, and the release of its `then` job is posted.
  local function update(key, counts, job)
    local packed = struct.pack(COUNTS, unpack(counts, 1, 5))
    Waits.all:set(key, counts[1] > 0 and packed .. job)
    if counts[1] == 0 then
      local queue, id = string.match(job, '^([^\n]*)\n(.*)$')
      Outbox.post(queue, 'r' .. string.sub(packed, 5) .. id)
    end
  end

  function Waits.start(key, count, job)
    update(key, { count, 0, 0, 0, 0 }, job)
  end

  -- Counts one end. Says whether this shard has the wait.
  function Waits.count(key, code)
    local wait = Waits.all:get(key)
    if not wait then return false end
    local counts, place = { struct.unpack(COUNTS, wait) }, PLACES[code]
    counts[1], counts[place] = counts[1] - 1, counts[place] + 1
    update(key, counts, string.sub(wait, 21))
    return true
  end

  -- Counts an end if its wait is on this shard, and otherwise posts it to the shard that has the wait.
  function Waits.report(link, code)
    local key, home = string.match(link, '^([^\n]*)\n(.*)$')
    if not Waits.count(key, code) then Outbox.post(home, 'e' .. code .. key) end
  end

  -- Reports the ends of these jobs. Each has succeeded, unless `codes` has its id. Only a job's first end counts.
  function Waits.ended(ids, codes)
    if Waits.links:unused() then return end
    Waits.links:fetch(ids)
    for _, id in ipairs(ids) do
      local link = Waits.links:get(id)
      if link then
        Waits.links:set(id, false)
        Waits.report(link, codes[id] or 's')
      end
    end
  end

  function Waits.save()
    Waits.links:save()
    Waits.all:save()
  end
end

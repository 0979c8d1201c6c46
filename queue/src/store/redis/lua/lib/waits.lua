-- Counts the ends of follow-ups that a job waits for.
--
-- `S.awaited` gives a follow-up's link: the key of its wait, '\n', the address of that wait's shard.
-- A wait is five counts (left, succeeded, dead, cancelled, duplicates), then its job's queue, '\n' and id.
local Waits = { links = Hash.new(S.awaited), all = Hash.new(S.waits) }

do
  local COUNTS, PLACES = '>I4I4I4I4I4', { s = 2, d = 3, c = 4, u = 5 }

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

  -- Counts one end, by its letter. Says whether the wait is on this shard.
  function Waits.count(key, letter)
    local wait = Waits.all:get(key)
    if not wait then return false end
    local counts, place = { struct.unpack(COUNTS, wait) }, PLACES[letter]
    counts[1], counts[place] = counts[1] - 1, counts[place] + 1
    update(key, counts, string.sub(wait, 21))
    return true
  end

  function Waits.report(link, letter)
    local key, home = string.match(link, '^([^\n]*)\n(.*)$')
    if not Waits.count(key, letter) then Outbox.post(home, 'e' .. letter .. key) end
  end

  -- For jobs that have ended: in success, unless `letters` has their ids. Only a job's first end counts.
  function Waits.ended(ids, letters)
    if Waits.links:unused() then return end
    Waits.links:fetch(ids)
    for _, id in ipairs(ids) do
      local link = Waits.links:get(id)
      if link then
        Waits.links:set(id, false)
        Waits.report(link, letters[id] or 's')
      end
    end
  end

  function Waits.save()
    Waits.links:save()
    Waits.all:save()
  end
end

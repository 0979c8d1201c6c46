-- Counts the ends of a parent's follow-ups, and releases its `then` job when all have ended. Where a job waits for
-- results, each end is also copied to it, as one of its steps.
--
-- `S.awaited` has each follow-up's link: the key of its wait, '\n', and the address of the shard that has the wait.
-- `S.waits` has each wait: five counts (remaining, succeeded, dead, cancelled, duplicates), then the waiting job's
-- queue, '\n' and id. The start of a key says what kind of wait it is: see job/workflow.rs.
--
-- An end is a code from ends.lua, or 'u' for a duplicate. For a wait that collects results, the job's id, '\n' and its
-- result or error follow.
local Waits = { links = Hash.new(S.awaited), all = Hash.new(S.waits) }

do
  local COUNTS, PLACES = '>I4I4I4I4I4', { s = 2, d = 3, c = 4, u = 5 }
  -- The waits that this script has changed, by key.
  local changed = {}

  local function new_wait(key, counts, job)
    local queue, id = string.match(job, '^([^\n]*)\n(.*)$')
    changed[key] = { counts = counts, queue = queue, id = id, kind = string.match(key, '^(%l+)%-') }
    return changed[key]
  end

  local function find(key)
    if changed[key] then return changed[key].counts[1] > 0 and changed[key] end
    local stored = Waits.all:get(key)
    return stored and new_wait(key, { struct.unpack(COUNTS, stored) }, string.sub(stored, 21))
  end

  local function release_if_over(wait)
    if wait.counts[1] == 0 and wait.kind ~= 'call' and wait.kind ~= 'local' then
      Outbox.post(wait.queue, 'r' .. struct.pack('>I4I4I4I4', unpack(wait.counts, 2, 5)) .. wait.id)
    end
  end

  local function send_end(key, wait, value)
    local counts = wait.counts
    local name = Steps.end_name(key, counts[2] + counts[3] + counts[4] + counts[5])
    if wait.kind == 'local' then return Steps.deliver(wait.id, name, value) end
    Outbox.post(wait.queue, 's' .. wait.id .. '\n' .. name .. '\n' .. value)
  end

  function Waits.start(key, count, job)
    release_if_over(new_wait(key, { count, 0, 0, 0, 0 }, job))
  end

  -- Has the next end of a retried child reach its parent. Until then the parent has an empty step in its place.
  function Waits.start_for_retried(id, parent)
    local key = (Base.starts(parent, Base.queue .. '\n') and 'local-' or 'call-') .. id
    send_end(key, new_wait(key, { 1, 0, 0, 0, 0 }, parent), '')
    Waits.links:set(id, key .. '\n' .. Base.queue)
  end

  -- Counts one end. Says whether this shard has the wait.
  function Waits.count(key, its_end)
    local wait = find(key)
    if not wait then return false end
    if #its_end > 1 then send_end(key, wait, its_end) end
    local counts, place = wait.counts, PLACES[string.sub(its_end, 1, 1)]
    counts[1], counts[place] = counts[1] - 1, counts[place] + 1
    release_if_over(wait)
    return true
  end

  -- Counts the end of a job if its wait is on this shard, and otherwise posts it to the shard that has the wait.
  -- `outcome_of`, if given, takes the id and the code, and gives the job's result or error.
  function Waits.report(link, id, code, outcome_of)
    local key, home = string.match(link, '^([^\n]*)\n(.*)$')
    if string.find(key, '^%l+%-') then
      local its_end = code .. id .. '\n' .. (outcome_of and outcome_of(id, code) or '')
      if not Waits.count(key, its_end) then Outbox.post(home, 'v' .. key .. '\n' .. its_end) end
    elseif not Waits.count(key, code) then
      Outbox.post(home, 'e' .. code .. key)
    end
  end

  -- Reports the ends of these jobs. Each has succeeded, unless `codes` has its id. Only a job's first end counts.
  function Waits.ended(ids, codes, outcome_of)
    if Waits.links:unused() then return end
    Waits.links:fetch(ids)
    for _, id in ipairs(ids) do
      local link = Waits.links:get(id)
      if link then
        Waits.links:set(id, false)
        Waits.report(link, id, codes[id] or 's', outcome_of)
      end
    end
  end

  function Waits.save()
    for key, wait in pairs(changed) do
      local counts = wait.counts
      Waits.all:set(key, counts[1] > 0 and struct.pack(COUNTS, unpack(counts, 1, 5)) .. wait.queue .. '\n' .. wait.id)
    end
    Waits.links:save()
    Waits.all:save()
  end
end

-- The tenant and the cost of a job, which stand in its entry of `S.index`. A plain job's entry has none of this.
--
-- The entry '770 3 0 0 61 2 acme' has: the job's number; its cost; 1 if it ignores limits, or else 0; 1 if it is
-- debounced, or else 0; its size in bytes; its chunk (see chunks.lua); and its tenant, which may be ''.
--
-- An entry stays as it is when its job ends. So a caller must know that the job has not ended.
local Entries = {}

do
  -- By id, a table with those fields and the job's `number`, or false if the job has none of them.
  local jobs, changed = {}, {}

  local function parse(entry)
    local number, cost, ignores_limits, is_debounced, size, chunk, tenant =
      string.match(entry or '', '^(%d+) (%d+) (%d) (%d) (%d+) (%d+) ([^\n]*)')
    if not number then return false end
    return { number = tonumber(number), cost = tonumber(cost), ignores_limits = ignores_limits == '1',
      is_debounced = is_debounced == '1', size = tonumber(size), chunk = tonumber(chunk), tenant = tenant }
  end

  local function text_of(job)
    if not job then return '' end
    return string.format(' %d %s %s %d %d %s', job.cost, job.ignores_limits and '1' or '0',
      job.is_debounced and '1' or '0', job.size, job.chunk, job.tenant)
  end

  -- Loads, in one command, those of these jobs that are not in memory yet.
  function Entries.fetch(ids)
    local missing, count = {}, 0
    for n = 1, #ids do
      if jobs[ids[n]] == nil then count, missing[count + 1] = count + 1, ids[n] end
    end
    local entries = Base.each('HMGET', S.index, missing)
    for n = 1, count do jobs[missing[n]] = parse(entries[n]) end
  end

  function Entries.get(id)
    if jobs[id] == nil then jobs[id] = parse(redis.call('HGET', S.index, id)) end
    return jobs[id]
  end

  -- Call it also after changing what `Entries.get` gave. `false` leaves the job with no tenant and no cost.
  function Entries.set(id, job)
    jobs[id], changed[id] = job, true
  end

  -- Gives what follows the number in the entry of a new job. The caller writes it.
  function Entries.text_of_new(id, number)
    local job = jobs[id]
    changed[id] = nil
    if job then job.number = number end
    return text_of(job)
  end

  function Entries.save()
    local ids, fields = {}, {}
    for id in pairs(changed) do ids[#ids + 1] = id end
    for n, entry in ipairs(Base.each('HMGET', S.index, ids)) do
      -- This script may have deleted the job.
      local number, task = string.match(entry or '', '^(%d+)[^\n]*(.*)$')
      if number then fields[#fields + 1], fields[#fields + 2] = ids[n], number .. text_of(jobs[ids[n]]) .. task end
    end
    Base.each('HSET', S.index, fields)
    changed = {}
  end
end

-- Chooses the jobs of a claim, and records who holds them.
local Claim = { ids = {} }

do
  -- `room` is how many more bytes the reply takes. It is nil while all jobs are so small that none need be measured.
  local ids, wanted, room, full = Claim.ids, 0, nil, false

  -- Adds a job to the claim, unless the reply is full.
  local function take(id)
    if room then
      room = room - redis.call('HSTRLEN', S.jobs, id) - redis.call('HSTRLEN', S.status, id)
      full = room < 0 and #ids > 0
      if full then return false end
    end
    ids[#ids + 1] = id
    return true
  end

  -- Claims from the entries of a sorted set between `min` and `max`.
  local function from_set(set, min, max)
    if full or #ids >= wanted then return end
    local taken = {}
    for _, entry in ipairs(redis.call('ZRANGEBYLEX', set, min, max, 'LIMIT', 0, wanted - #ids)) do
      local id = Positions.id_of(entry)
      if not take(id) then break end
      taken[#taken + 1] = entry
      Positions.by_id:set(id, false)
    end
    Base.each('ZREM', set, taken)
  end

  -- Claims from `Q.ready`, passing over the entries of jobs that have been cancelled or deleted.
  local function from_list()
    if full or #ids >= wanted then return end
    local stale = Positions.counts:number('ready_stale')
    local asked = wanted - #ids + math.min(stale, MAX_JOBS)
    local entries, passed = redis.call('LRANGE', Q.ready, 0, asked - 1), 0
    if stale == 0 and not room then
      local before = #ids
      passed = #entries
      for n = 1, passed do ids[before + n] = entries[n] end
    else
      if stale > 0 then Positions.skips:fetch(entries) end
      for _, id in ipairs(entries) do
        if stale > 0 and Positions.skips:get(id) then
          Positions.skips:add(id, -1)
          Positions.counts:add('ready_stale', -1)
        elseif #ids >= wanted or not take(id) then
          break
        end
        passed = passed + 1
      end
    end
    if passed > 0 then redis.call('LTRIM', Q.ready, passed, -1) end
    -- If the entries ran out among those to skip, more jobs may wait behind them. No lower priority may overtake those.
    full = full or #entries == asked
  end

  local function parked_of_task(task)
    from_set(Q.parked, '[' .. task .. '\0', '(' .. task .. '\1')
  end

  -- Steps through the plugin's tasks that have parked jobs, with one lookup for each task. '/' sorts just after '.'.
  local function parked_of_plugin(plugin, except)
    local from = '[' .. plugin .. '.'
    while not full and #ids < wanted do
      local entry = redis.call('ZRANGEBYLEX', Q.parked, from, '(' .. plugin .. '/', 'LIMIT', 0, 1)[1]
      if not entry then return end
      local task = string.match(entry, '^[^%z]*')
      if not except[task] then parked_of_task(task) end
      from = '[' .. task .. '\1'
    end
  end

  -- Each line of `tasks` is a task, or `*PLUGIN` for all of a plugin's tasks but those on an earlier line as `!TASK`.
  local function parked(tasks)
    local except = {}
    for mark, name in string.gmatch(tasks, '([!*]?)([^\n]+)') do
      if mark == '!' then
        except[name] = true
      elseif mark == '*' then
        parked_of_plugin(name, except)
      else
        parked_of_task(name)
      end
    end
  end

  -- Claims at most `count` jobs: ready ones, and the parked ones of `tasks`. Says whether that was all there was.
  function Claim.up_to(count, tasks)
    wanted = count
    if 2 * count * Positions.counts:number('largest') > MAX_BYTES then room = MAX_BYTES end
    local any_sorted = redis.call('EXISTS', Q.classes, Q.parked) > 0
    if any_sorted then
      from_set(Q.classes, '[h', '(i')
      if redis.call('EXISTS', Q.parked) == 1 then parked(tasks) end
    end
    from_list()
    if any_sorted then from_set(Q.classes, '[l', '(m') end
    return not full and #ids < wanted
  end

  -- Claims one job, if it is ready and in an exclusive class.
  function Claim.exclusive(id)
    if Base.starts(Positions.by_id:get(id), 'qx') then
      Positions.remove(id)
      ids[1] = id
    end
  end

  -- Records who holds the claimed jobs, and since when. The value is padded to 65 bytes, because Redis keeps a hash
  -- of shorter values as a list, which each look-up has to walk.
  function Claim.hold(member, partition)
    local holder, now, fields = member .. '\n' .. partition .. '\n', Base.digits(Base.now), {}
    local hold = holder .. string.rep('0', 65 - #holder - #now) .. now
    for i = 1, #ids do fields[2 * i - 1], fields[2 * i] = ids[i], hold end
    Base.each('HSET', Q.claimed, fields)
  end
end

-- Chooses the jobs of a claim, and records who holds them.
-- `room` is how many more bytes the reply takes. `Records.read` fills the three lists after `ids`.
local Claim = { ids = {}, pages = {}, records = {}, statuses = {}, room = MAX_BYTES }

do
  -- `is_cut_short` says that jobs may be left which must go before any others.
  local ids, wanted, is_cut_short = Claim.ids, 0, false

  local function has_room()
    return not is_cut_short and Claim.room > 0 and #ids < wanted
  end

  -- Adds the first of `candidates` to the claim, as many as fit in the reply. Gives how many.
  local function take(candidates)
    local count, before = Records.read(candidates, Claim), #ids
    for n = 1, count do ids[before + n] = candidates[n] end
    return count
  end

  -- Claims from the entries of a sorted set between `min` and `max`.
  local function from_set(set, min, max)
    if not has_room() then return end
    local entries, candidates = redis.call('ZRANGEBYLEX', set, min, max, 'LIMIT', 0, wanted - #ids), {}
    for n, entry in ipairs(entries) do candidates[n] = Positions.id_of(entry) end
    local count = take(candidates)
    for n = 1, count do Positions.by_id:set(candidates[n], false) end
    Base.each('ZREM', set, { unpack(entries, 1, count) })
  end

  -- Claims from `Q.ready`, passing over the entries of jobs that have been cancelled or deleted.
  local function from_list()
    if not has_room() then return end
    local stale = Positions.counts:number('ready_stale')
    local asked = wanted - #ids + math.min(stale, MAX_JOBS)
    local entries, passed = redis.call('LRANGE', Q.ready, 0, asked - 1), 0
    if stale == 0 then
      passed = take(entries)
    else
      Positions.skips:fetch(entries)
      for _, id in ipairs(entries) do
        if Positions.skips:get(id) then
          Positions.skips:add(id, -1)
          Positions.counts:add('ready_stale', -1)
        elseif has_room() then
          take({ id })
        else
          break
        end
        passed = passed + 1
      end
    end
    if passed > 0 then redis.call('LTRIM', Q.ready, passed, -1) end
    -- If the entries ran out among those to skip, more jobs may wait behind them. No lower priority may overtake those.
    is_cut_short = #entries == asked
  end

  local function parked_of_task(task)
    from_set(Q.parked, '[' .. task .. '\0', '(' .. task .. '\1')
  end

  -- Steps through the plugin's tasks that have parked jobs, with one lookup for each task. '/' sorts just after '.'.
  local function parked_of_plugin(plugin, except)
    local from = '[' .. plugin .. '.'
    while has_room() do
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
  -- It sets `Claim.took_all_parked`.
  function Claim.up_to(count, tasks)
    wanted = count
    local any_sorted = redis.call('EXISTS', Q.classes, Q.parked) > 0
    if any_sorted then
      from_set(Q.classes, '[h', '(i')
      if redis.call('EXISTS', Q.parked) == 1 then parked(tasks) end
    end
    local up_to_parked = #ids
    from_list()
    if any_sorted then from_set(Q.classes, '[l', '(m') end
    Claim.took_all_parked = has_room() or #ids > up_to_parked
    return has_room()
  end

  -- Claims one job, if it is ready and in an exclusive class.
  function Claim.exclusive(id)
    if Base.starts(Positions.by_id:get(id), 'qx') then
      Positions.remove(id)
      take({ id })
    end
  end

  -- Records who holds the claimed jobs, their pages, and since when. The value is padded to 65 bytes, because Redis
  -- keeps a hash of shorter values as a list, which each look-up has to walk.
  function Claim.hold(member, partition)
    local now, fields, pages, holds = Base.digits(Base.now), {}, Claim.pages, {}
    for n = 1, #ids do
      local hold = holds[pages[n]]
      if not hold then
        hold = member .. '\n' .. partition .. '\n' .. Base.digits(pages[n]) .. '\n'
        hold = hold .. string.rep('0', 65 - #hold - #now) .. now
        holds[pages[n]] = hold
      end
      fields[2 * n - 1], fields[2 * n] = ids[n], hold
    end
    Base.each('HSET', Q.claimed, fields)
  end
end

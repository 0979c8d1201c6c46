-- Finds the claimable jobs that have no tenant, and returns tenants' parked jobs to their lines.
local Untenanted = {}

do
  -- Steps through the plugin's tasks that have parked jobs, with one lookup for each task. '/' sorts just after '.'.
  local function each_of_plugin(plugin, except, visit)
    local from = '[' .. plugin .. '.'
    while true do
      local entry = redis.call('ZRANGEBYLEX', Q.parked, from, '(' .. plugin .. '/', 'LIMIT', 0, 1)[1]
      if not entry then return true end
      local task = string.match(entry, '^[^%z]*')
      if not except[task] then
        if not visit(task) then return false end
      end
      from = '[' .. task .. '\1'
    end
  end

  -- Calls `visit` once with each task, for as long as that gives true. Each line of `tasks` is a task, or `*PLUGIN` for
  -- all of a plugin's tasks but those on an earlier line as `!TASK`.
  local function each_parked_task(tasks, visit)
    local except = {}
    for mark, name in string.gmatch(tasks, '([!*]?)([^\n]+)') do
      if mark == '*' then
        if not each_of_plugin(name, except, visit) then return end
      elseif mark == '' and not except[name] and not visit(name) then
        return
      end
      except[name] = mark ~= '*' or except[name]
    end
  end

  -- Each of a search's `sources` is a function that takes the first so many of the jobs that it has found out of their
  -- key, and gives how many that was.
  local function search_set(search, set, min, max)
    local ids, before = search.ids, #search.ids
    if search.is_cut_short or before >= search.wanted then return false end
    local entries = redis.call('ZRANGEBYLEX', set, min, max, 'LIMIT', 0, search.wanted - before)
    for n, entry in ipairs(entries) do ids[before + n] = Positions.id_of(entry) end
    search.sources[#search.sources + 1] = #entries > 0 and function(count)
      count = math.min(count, #entries)
      for n = 1, count do Positions.by_id:set(ids[before + n], false) end
      Base.each('ZREM', set, { unpack(entries, 1, count) })
      return count
    end or nil
    return #ids < search.wanted
  end

  -- Like `search_list`, for a list in which some entries are of jobs that have left it.
  local function pass_over_stale(search, entries)
    local ids, skipped, places = search.ids, {}, {}
    Positions.skips:fetch(entries)
    for place, id in ipairs(entries) do
      if (skipped[id] or 0) < Positions.skips:number(id) then
        skipped[id] = (skipped[id] or 0) + 1
      else
        places[#places + 1] = place
        if #ids == search.wanted then break end
        ids[#ids + 1] = id
      end
    end
    return function(count)
      count = math.min(count, #places)
      local passed, taken = (places[count + 1] or #entries + 1) - 1, 0
      for place = 1, passed do
        if place == places[taken + 1] then
          taken = taken + 1
        else
          Positions.skips:add(entries[place], -1)
          Positions.counts:add('ready_stale', -1)
        end
      end
      if passed > 0 then redis.call('LTRIM', Q.ready, passed, -1) end
      return count
    end
  end

  local function search_list(search)
    local ids, before, stale = search.ids, #search.ids, Positions.counts:number('ready_stale')
    if before >= search.wanted then return end
    local asked = search.wanted - before + math.min(stale, MAX_JOBS)
    local entries = redis.call('LRANGE', Q.ready, 0, asked - 1)
    local source
    -- If the entries ran out among those to skip, more jobs may wait behind them. No lower priority may overtake those.
    search.is_cut_short = #entries == asked
    if stale > 0 then
      source = pass_over_stale(search, entries)
    else
      for n = 1, #entries do ids[before + n] = entries[n] end
      source = function(count)
        count = math.min(count, #entries)
        if count > 0 then redis.call('LTRIM', Q.ready, count, -1) end
        return count
      end
    end
    search.sources[#search.sources + 1] = source
  end

  -- Finds the first `count` of: jobs of a raised priority, the parked jobs of `tasks`, and then all other jobs. Gives
  -- a search, which has their `ids`; how many of those are `up_to_parked`; and whether that `is_all` there are.
  function Untenanted.find(count, tasks)
    local search, any_sorted = { ids = {}, sources = {}, wanted = count }, redis.call('EXISTS', Q.classes, Q.parked) > 0
    if any_sorted and search_set(search, Q.classes, '[h', '(i') and redis.call('EXISTS', Q.parked) == 1 then
      each_parked_task(tasks, function(task)
        return search_set(search, Q.parked, '[' .. task .. '\0a', '(' .. task .. '\1')
      end)
    end
    search.up_to_parked = #search.ids
    search_list(search)
    if any_sorted then search_set(search, Q.classes, '[l', '(m') end
    search.is_all = #search.ids < count and not search.is_cut_short
    return search
  end

  -- Takes the first `count` jobs of a search out of their keys.
  function Untenanted.take(search, count)
    for _, source in ipairs(search.sources) do count = count - source(count) end
  end

  -- Makes tenants' jobs that are parked for `tasks` ready, so that they too take turns and obey limits. Gives the
  -- tenants that the claim should serve out of turn, as machine/untenanted.rs explains, and whether that was all jobs.
  function Untenanted.unpark_tenants_jobs(tasks)
    if not Lines.are_enabled() or tasks == '' or redis.call('EXISTS', Q.parked) == 0 then return {}, true end
    local search, classes = { ids = {}, sources = {}, wanted = MAX_JOBS }, {}
    each_parked_task(tasks, function(task)
      return search_set(search, Q.parked, '[' .. task .. '\0', '(' .. task .. '\0a')
    end)
    Positions.by_id:fetch(search.ids)
    Positions.fetch_for_push(search.ids)
    for n, id in ipairs(search.ids) do classes[n] = Positions.class_of(id) end
    Untenanted.take(search, #search.ids)
    local names, seen = {}, {}
    for n, id in ipairs(search.ids) do
      local name = Lines.tenant_of(id)
      local is_first = not seen[name] and not Base.starts(classes[n], 'x')
      if is_first then seen[name], names[#names + 1] = true, name end
      Positions.push(id, classes[n], is_first)
    end
    Positions.flush()
    return names, #search.ids < MAX_JOBS
  end
end

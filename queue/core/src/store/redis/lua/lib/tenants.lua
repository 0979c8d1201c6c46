-- Keeps count of each tenant's jobs, and decides which tenants may start one. machine/tenants.rs explains the design.
--
--   Q.tenants        name -> its state, as `STATE` below packs it
--   Q.ring           a list: the names of the tenants that take turns. '' stands for the jobs with no tenant.
--   Q.held_tenants   a sorted set: for each tenant that is held, its `wake` and then its name
--   S.tenant_queues  the queues that have tenants
--   S.idle_tenants   the queue, '\n' and the name of tenants that have no job, by when they may be deleted
--
-- `Q.counts` has the queue's `per_tenant`, as limits, and its `turns`, which are the numbers of `TURNS` below.
--
-- Limits are a concurrency, a rate's period in microseconds, and that rate as text; 0, 0 and '' mean none. A tenant's
-- controls are '', or else until when it is paused, until when it is throttled, its weight or 0, and its own limits.
local Tenants = { states = Hash.new(Q.tenants) }

do
  -- Its jobs that are unfinished, in line, running, and in line but in `Q.lines`; the number of its entry in the ring,
  -- or -1; until when its rate is spent, and the last cost; `first_chunk` and `appended` of its list; its `wake`, which
  -- is '' or the generation and the time in hex; and its controls. The first chunk of its list follows: see chunks.lua.
  local STATE = '>I4I4I4I4ddI4ddss'
  local TURNS = { 'active', 'active_jobs', 'held', 'held_jobs', 'ring_start', 'ring_end', 'dealt',
    'has_untenanted_entry', 'generation', 'plugins_throttled_until', 'held_at' }
  local NO_CONTROLS = { text = '', paused_until = 0, throttled_until = 0, weight = 0, concurrency = 0, period = 0,
    rate = '' }
  local SLACK, LONGEST, NOW = RATE_SLACK, LONGEST_MICROS, Base.now * 1000
  local states, counts, max, min, ceil = Tenants.states, Positions.counts, math.max, math.min, math.ceil
  local byte, sub, pack, unpack_state = string.byte, string.sub, struct.pack, struct.unpack
  local NEW_STATE = pack(STATE, 0, 0, 0, 0, -1, 0, 0, 0, 0, '', '')
  local loaded, marked, changed, joined, turns, per_tenant = {}, {}, {}, {}, nil, nil

  function Tenants.parse_controls(text)
    if text == '' then return NO_CONTROLS end
    local paused, throttled, weight, concurrency, period, rate =
      string.match(text, '^(%d+) (%d+) (%d+) (%d+) (%S+) (.*)$')
    return { text = text, paused_until = tonumber(paused), throttled_until = tonumber(throttled),
      weight = tonumber(weight), concurrency = tonumber(concurrency), period = tonumber(period), rate = rate }
  end

  -- `counted` is the number of jobs in line with which the queue's totals have counted the tenant. With more than these
  -- 16 fields, Lua would make each table twice as large.
  function Tenants.decode(name, state)
    local unfinished, in_line, running, sorted, turn, spent_until, last_cost, first_chunk, appended, wake, controls,
      offset = unpack_state(STATE, state or NEW_STATE)
    return { name = name, unfinished = unfinished, in_line = in_line, running = running, sorted = sorted, turn = turn,
      spent_until = spent_until, last_cost = last_cost, first_chunk = first_chunk, appended = appended,
      jobs = state or NEW_STATE, offset = offset, wake = wake, counted = in_line, mark = 0,
      controls = controls == '' and NO_CONTROLS or Tenants.parse_controls(controls) }
  end

  -- Whether it stands for a plugin's jobs that have no tenant.
  local function is_plugin(tenant)
    return byte(tenant.name) == 1
  end

  -- Loads, in one command, those of these tenants that are not in memory yet. Gives all that are, by name.
  function Tenants.fetch(names)
    local missing, count = {}, 0
    for n = 1, #names do
      local name = names[n]
      if loaded[name] == nil and name ~= '' then count, missing[count + 1], loaded[name] = count + 1, name, false end
    end
    local found = states:unused() and {} or Base.each('HMGET', Q.tenants, missing)
    for n = 1, count do loaded[missing[n]] = Tenants.decode(missing[n], found[n]) end
    return loaded
  end

  -- An unknown tenant has no jobs and no controls.
  function Tenants.get(name)
    if not loaded[name] then Tenants.fetch({ name }) end
    return loaded[name]
  end

  -- Call it for each tenant that is changed. Marked tenants join the ring in the order of their first marks.
  -- A tenant's `mark` is 0 until then, 1 while it has yet to be placed, and 2 afterwards.
  local marked_count, changed_count = 0, 0
  function Tenants.mark(tenant)
    local mark = tenant.mark
    if mark == 0 then changed_count, changed[changed_count + 1] = changed_count + 1, tenant end
    if mark ~= 1 then marked_count, marked[marked_count + 1], tenant.mark = marked_count + 1, tenant, 1 end
    return tenant
  end

  -- The queue's own numbers, by the names in `TURNS`.
  function Tenants.turns()
    if not turns then
      local next_number = string.gmatch(counts:get('turns') or '', '%d+')
      local limits = counts:get('per_tenant')
      turns, per_tenant = {}, limits and Tenants.parse_controls('0 0 0 ' .. limits) or NO_CONTROLS
      for _, name in ipairs(TURNS) do turns[name] = tonumber(next_number() or 0) end
    end
    return turns
  end

  -- Whether the queue has any tenant with jobs in line, or any trace of one.
  function Tenants.have_turns()
    return turns ~= nil or counts:get('turns')
  end

  -- `limits` is '' for none. Call it before anything else here.
  function Tenants.set_per_tenant(limits)
    if (counts:get('per_tenant') or '') == limits or counts:number('total') == 0 then return end
    counts:set('per_tenant', limits ~= '' and limits)
    if Tenants.turns().held > 0 then turns.generation = turns.generation + 1 end
  end

  -- Gives its concurrency and its rate's period, each 0 if it has none. Call `Tenants.turns` first.
  function Tenants.limits_of(tenant)
    local own = tenant.controls
    if own == NO_CONTROLS and per_tenant == NO_CONTROLS or is_plugin(tenant) then return 0, 0 end
    if own == NO_CONTROLS then return per_tenant.concurrency, per_tenant.period end
    return own.concurrency > 0 and own.concurrency or per_tenant.concurrency,
      own.period > 0 and own.period or per_tenant.period
  end
  local limits_of = Tenants.limits_of

  -- Until when it may start no job, if it may not start one now. That is for ever if it waits for a job to end.
  -- Call `Tenants.turns` first.
  function Tenants.held_until(tenant)
    local concurrency, period = limits_of(tenant)
    local own = tenant.controls
    local time = own == NO_CONTROLS and 0 or max(own.paused_until, own.throttled_until)
    if period > 0 and tenant.spent_until > NOW + SLACK then
      -- Without this bound, a tenant whose rate was raised would wait out its last start at the old rate.
      tenant.spent_until = min(tenant.spent_until, NOW + SLACK + min(ceil(tenant.last_cost * period), LONGEST))
      time = max(time, ceil((tenant.spent_until - SLACK / 2) / 1000))
    end
    if time > Base.now then return time end
    return concurrency > 0 and tenant.running >= concurrency and NEVER
  end

  -- The `concurrency` of `per_tenant`, if it has one. Call `Tenants.turns` first.
  function Tenants.usual_concurrency()
    return per_tenant.concurrency > 0 and per_tenant.concurrency
  end

  -- Spends the cost of a job that is being claimed from a rate with this period, which is not 0. Says whether the rate
  -- now holds the tenant.
  function Tenants.spend(tenant, cost, period)
    local from, time = tenant.spent_until, ceil(cost * period)
    local spent_until = (from > NOW and from or NOW) + (time < LONGEST and time or LONGEST)
    tenant.spent_until, tenant.last_cost = spent_until, cost
    return spent_until > NOW + SLACK
  end

  -- Gives back the cost of a job that its node could not start. Call `Tenants.turns` first.
  function Tenants.refund(tenant, cost)
    local _, period = limits_of(tenant)
    tenant.spent_until = max(tenant.spent_until - min(ceil(cost * period), LONGEST), 0)
  end

  -- Changes some of a tenant's controls. `changes` has them by name.
  function Tenants.set_controls(tenant, changes)
    local all = setmetatable(changes, { __index = Tenants.mark(tenant).controls })
    local text = string.format('%d %d %d %d %.17g %s', all.paused_until, all.throttled_until, all.weight,
      all.concurrency, all.period, all.rate)
    tenant.controls = Tenants.parse_controls(text == '0 0 0 0 0 ' and '' or text)
  end

  -- Holds a tenant until `time`, unless it is held for longer already.
  function Tenants.throttle(name, time)
    local tenant = Tenants.get(name)
    Tenants.set_controls(tenant, { throttled_until = max(tenant.controls.throttled_until, time) })
    if is_plugin(tenant) and counts:number('total') > 0 then
      Tenants.turns().plugins_throttled_until = max(turns.plugins_throttled_until, time)
    end
  end

  -- Adds an entry to the end of the ring. Gives its number.
  function Tenants.push_to_ring(name)
    joined[#joined + 1], turns.ring_end = name, turns.ring_end + 1
    return turns.ring_end - 1
  end

  function Tenants.flush_ring()
    Base.each('RPUSH', Q.ring, joined)
    joined = {}
  end

  function Tenants.clear_ring()
    if turns.ring_end > 0 then redis.call('UNLINK', Q.ring) end
    joined, turns.ring_start, turns.ring_end, turns.dealt, turns.has_untenanted_entry = {}, 0, 0, 0, 0
  end

  function Tenants.add_untenanted_entry()
    if turns.has_untenanted_entry == 0 then Tenants.push_to_ring('') end
    turns.has_untenanted_entry = 1
  end

  -- The entries of `Q.held_tenants` to add (true) or to remove (false).
  local held_entries = {}

  -- Records a tenant's new place: the number of its entry in the ring or -1, and its `wake` or ''.
  function Tenants.move(tenant, turn, wake)
    local was_held, before, after = tenant.wake, tenant.counted, tenant.in_line
    if tenant.turn >= 0 then
      turns.active, turns.active_jobs = turns.active - 1, turns.active_jobs - before
    elseif was_held ~= '' then
      turns.held, turns.held_jobs = turns.held - 1, turns.held_jobs - before
      if wake ~= was_held then held_entries[was_held .. tenant.name] = false end
    end
    if turn >= 0 then
      turns.active, turns.active_jobs = turns.active + 1, turns.active_jobs + after
    elseif wake ~= '' then
      turns.held, turns.held_jobs = turns.held + 1, turns.held_jobs + after
      if wake ~= was_held then held_entries[wake .. tenant.name], turns.held_at = true, max(turns.held_at, Base.now) end
    end
    tenant.turn, tenant.wake, tenant.counted = turn, wake, after
  end

  -- Most tenants of a script get the same `wake`, so the last one is kept.
  local last_generation, last_time, last_wake
  local function wake_at(time)
    if time ~= last_time or turns.generation ~= last_generation then
      last_generation, last_time, last_wake = turns.generation, time, string.format('%08x%012x', turns.generation, time)
    end
    return last_wake
  end

  -- Moves each marked tenant to where it belongs. With `hold`, as in an import, that is held until the next exchange.
  function Tenants.place(hold)
    if marked_count == 0 then return end
    Tenants.turns()
    for n = 1, marked_count do
      local tenant = marked[n]
      local may_be_held = tenant.in_line > 0 or tenant.spent_until > NOW + SLACK
      local time = not hold and may_be_held and Tenants.held_until(tenant)
      tenant.mark = 2
      if tenant.in_line == 0 then
        if tenant.turn >= 0 or tenant.wake ~= '' then Tenants.move(tenant, -1, '') end
      elseif hold or time then
        Tenants.move(tenant, -1, hold and string.rep('0', 20) or wake_at(time))
      elseif tenant.turn >= 0 then
        Tenants.move(tenant, tenant.turn, '')
      else
        Positions.pushed = true
        Tenants.move(tenant, Tenants.push_to_ring(tenant.name), '')
      end
    end
    marked_count = 0
  end

  -- Marks the held tenants whose time has come, as many as one request may.
  function Tenants.wake()
    if not Tenants.have_turns() or Tenants.turns().held == 0 then return end
    -- After a step back of the clock, every held tenant is looked at again.
    if Base.now + 1000 < turns.held_at then turns.generation, turns.held_at = turns.generation + 1, Base.now end
    local names = redis.call('ZRANGEBYLEX', Q.held_tenants, '-', '(' .. wake_at(Base.now + 1), 'LIMIT', 0, MAX_JOBS)
    for n, entry in ipairs(names) do names[n] = string.sub(entry, 21) end
    Tenants.fetch(names)
    for _, name in ipairs(names) do Tenants.mark(loaded[name]) end
  end

  -- The milliseconds until the next held tenant is to be looked at, if any is. Call it after `Tenants.save`.
  function Tenants.next_wake()
    local entry = turns and turns.held > 0
      and redis.call('ZRANGEBYLEX', Q.held_tenants, '-', '(' .. wake_at(NEVER), 'LIMIT', 0, 1)[1]
    if not entry then return nil end
    local generation, time = tonumber(string.sub(entry, 1, 8), 16), tonumber(string.sub(entry, 9, 20), 16)
    return generation < turns.generation and 0 or max(time - Base.now, 0)
  end

  -- When a tenant may be deleted. Nothing while it has jobs, or controls that do not lapse.
  function Tenants.expires(tenant)
    local own = tenant.controls
    if tenant.unfinished == 0 and own == NO_CONTROLS and tenant.spent_until == 0 then return 0 end
    if tenant.unfinished > 0 or own.weight + own.concurrency + own.period > 0 then return nil end
    local time = max(own.paused_until, own.throttled_until, ceil(tenant.spent_until / 1000))
    return time < NEVER and time or nil
  end

  local function save_states()
    local written, deleted, idle, writes, deletions = {}, {}, {}, 0, 0
    for n = 1, changed_count do
      local it = changed[n]
      local expires = it.unfinished == 0 and Tenants.expires(it)
      if expires and expires <= Base.now then
        deletions, deleted[deletions + 1] = deletions + 1, it.name
      else
        writes = writes + 2
        written[writes - 1] = it.name
        written[writes] = pack(STATE, it.unfinished, it.in_line, it.running, it.sorted, it.turn, it.spent_until,
          it.last_cost, it.first_chunk, it.appended, it.wake, it.controls.text) .. sub(it.jobs, it.offset)
        if expires then idle[#idle + 1], idle[#idle + 2] = Base.digits(expires), Base.queue .. '\n' .. it.name end
      end
    end
    if writes > 0 and states:unused() then redis.call('SADD', S.tenant_queues, Base.queue) end
    Base.each('HSET', Q.tenants, written)
    Base.each('HDEL', Q.tenants, deleted)
    Base.each('ZADD', S.idle_tenants, idle)
    if writes == 0 and redis.call('EXISTS', Q.tenants) == 0 then redis.call('SREM', S.tenant_queues, Base.queue) end
  end

  local function save_turns()
    -- Once no tenant takes turns, the ring's entries no longer count. machine/ring.rs says why one of them stays.
    local keeps_entry = turns.has_untenanted_entry == 1
    if turns.active == 0 and (not keeps_entry or turns.ring_end - turns.ring_start > 1) then
      Tenants.clear_ring()
      if keeps_entry then Tenants.add_untenanted_entry() end
    end
    Tenants.flush_ring()
    local added, removed, numbers = {}, {}, {}
    for entry, is_added in pairs(held_entries) do
      if is_added then added[#added + 1], added[#added + 2] = '0', entry else removed[#removed + 1] = entry end
    end
    -- Adding comes first, since Redis would rebuild a set that had become empty.
    Base.each('ZADD', Q.held_tenants, added)
    Base.each('ZREM', Q.held_tenants, removed)
    -- With no tenant held, nothing refers to a generation any more.
    if turns.held == 0 then turns.generation, turns.held_at = 0, 0 end
    if turns.plugins_throttled_until <= Base.now then turns.plugins_throttled_until = 0 end
    for n, name in ipairs(TURNS) do numbers[n] = Base.digits(turns[name]) end
    local text = table.concat(numbers, ' ')
    counts:set('turns', string.find(text, '[1-9]') ~= nil and text)
  end

  -- Call it before `Positions.save`, which writes the counts.
  function Tenants.save()
    Tenants.place()
    if changed_count > 0 then save_states() end
    if turns then save_turns() end
  end

  -- Deletes some of the tenants that have lapsed, in any queue. Says whether there may be more.
  function Tenants.delete_expired()
    local entries = redis.call('ZRANGEBYSCORE', S.idle_tenants, '-inf', Base.now, 'LIMIT', 0, MAX_JOBS)
    for _, entry in ipairs(entries) do
      local queue, name = string.match(entry, '^([^\n]*)\n(.*)$')
      local key = Base.key('tenants', queue)
      if (Tenants.expires(Tenants.decode(name, redis.call('HGET', key, name))) or math.huge) <= Base.now then
        redis.call('HDEL', key, name)
        if redis.call('EXISTS', key) == 0 then redis.call('SREM', S.tenant_queues, queue) end
      end
    end
    Base.each('ZREM', S.idle_tenants, entries)
    return #entries == MAX_JOBS
  end
end

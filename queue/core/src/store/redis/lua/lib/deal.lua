-- Deals the jobs of a claim one by one: from tenants in turns, and within the partition's rate. It follows
-- machine/deal.rs.
local Deal = {}

-- Takes at most `max_jobs`, and no further job once they cost `max_units`. Gives a table with their `ids`, the `units`
-- that they cost, the `last_cost`, whether the claim is `exhausted`, and whether it `took_all_parked`. It also has
-- their `numbers`, if all of those are known.
-- Each tenant of `first` gets one job ahead of the turns, if it may start one.
function Deal.run(max_jobs, max_units, turn_size, tasks, first)
  local turns, taken = Tenants.turns(), { ids = {}, numbers = {} }
  -- `passed` counts the entries of the ring that gave no job, and the jobs that were set aside.
  local ids, count, units, bytes, passed = taken.ids, 0, 0, 0, 0

  local function is_full()
    return count >= max_jobs or units >= max_units or bytes >= MAX_BYTES or passed >= MAX_JOBS
  end

  local numbers = taken.numbers
  local function take(id, cost, size, number)
    count, units, bytes, taken.last_cost = count + 1, units + cost, bytes + size, cost
    ids[count], numbers[count] = id, number
    if number == 0 then taken.numbers = nil end
  end

  -- The last search for jobs with no tenant, their records, how many of them are `used`, and those that are set aside.
  local search, read, used, set_aside = nil, nil, 0, {}
  local to_read = math.floor(math.min(max_jobs, max_units) / (turns.active + 1)) + 1

  local function finish_search()
    if search then Untenanted.take(search, used) end
    for _, job in ipairs(set_aside) do
      Flow.add(job.id, { tenant = job.tenant, cost = Lines.cost_of(job.id), expiry = '' }, job.record)
      Positions.push(job.id, job.class)
    end
    set_aside = {}
  end

  local function search_again()
    finish_search()
    search, used = Untenanted.find(to_read, tasks), 0
    read = { pages = {}, records = {}, statuses = {}, room = MAX_BYTES }
    to_read = math.min(2 * to_read, MAX_JOBS)
    Entries.fetch(search.ids)
    if Records.read(search.ids, read) == 0 and not search.is_all then passed = MAX_JOBS end
  end

  -- The name that stands for the plugin of a job with no tenant, if that is throttled.
  local function throttled_plugin(record)
    local name = turns.plugins_throttled_until > Base.now and '\1' .. string.match(record, '^[^.\n]*')
    return name and Tenants.get(name).controls.throttled_until > Base.now and name
  end

  -- Takes the next job with no tenant that may start. Says whether there was one.
  local function take_untenanted()
    while not is_full() do
      if search and used < #read.records then
        used = used + 1
        local id, record = search.ids[used], read.records[used]
        local plugin = throttled_plugin(record)
        if not plugin then
          take(id, Lines.cost_of(id), #record + #(read.statuses[used] or ''), 0)
          taken.took_all_parked = taken.took_all_parked or used > search.up_to_parked
          return true
        end
        passed = passed + 1
        set_aside[#set_aside + 1] = { id = id, tenant = plugin, class = Positions.class_of(id), record = record }
      elseif search and search.is_all and used == #search.ids then
        taken.took_all_parked = true
        break
      else
        search_again()
      end
    end
    return false
  end

  -- Each turn gives 'leaves', 'goes to back' or 'claim is full'.
  local function take_untenanted_turn()
    while turns.dealt < turn_size and take_untenanted() do turns.dealt = turns.dealt + 1 end
    if is_full() then return 'claim is full' elseif turns.dealt > 0 then return 'goes to back' end
    turns.has_untenanted_entry = 0
    return 'leaves'
  end

  -- Marks a tenant that may start a job, and takes its next jobs: at most `most`, and until the claim is full or a
  -- limit is reached. Gives how many, and whether the tenant could start a further one.
  local pop, spend = Lines.pop, Tenants.spend
  local function take_from(tenant, most)
    local concurrency, period = Tenants.limits_of(Tenants.mark(tenant))
    local room = concurrency > 0 and math.min(concurrency - tenant.running, tenant.in_line) or tenant.in_line
    for n = 1, most do
      local id, cost, size, number = pop(tenant)
      take(id, cost, size, number)
      if period > 0 and spend(tenant, cost, period) or n == room then return n, false end
      if is_full() then return n, true end
    end
    return most, true
  end

  -- The claim must not be full.
  local function take_turn(tenant)
    if tenant.in_line > 0 and not Tenants.held_until(tenant) then
      local left = math.max(tenant.controls.weight, 1) * turn_size - turns.dealt
      if left <= 0 then return 'goes to back' end
      local dealt, may_go_on = take_from(tenant, left)
      turns.dealt = turns.dealt + dealt
      if may_go_on then return is_full() and 'claim is full' or 'goes to back' end
    else
      passed = passed + 1
      Tenants.mark(tenant)
    end
    Tenants.move(tenant, -1, '')
    return 'leaves'
  end

  -- Gives a turn to each of `names`, which are the ring's first entries. They are still in `Q.ring` if `are_stored`.
  -- Adds those that go to the back to `back`. Gives how many of them it has finished with.
  local function take_turns_of(names, are_stored, back)
    local tenants = Tenants.fetch(names)
    for n = 1, #names do
      if is_full() then return n - 1 end
      local name, turn_end = names[n], nil
      local tenant = tenants[name]
      if not tenant then
        turn_end = take_untenanted_turn()
      elseif are_stored and tenant.turn ~= turns.ring_start + n - 1 then
        passed = passed + 1
      else
        turn_end = take_turn(tenant)
      end
      if turn_end == 'claim is full' then return n - 1 end
      if turn_end == 'goes to back' then back[#back + 1] = name end
      turns.dealt = 0
    end
    return #names
  end

  local function take_turns()
    -- The entries that went to the back of the ring, and are not stored yet.
    local back = {}
    Tenants.add_untenanted_entry()
    Tenants.flush_ring()
    -- An estimate, so that few tenants are loaded in vain.
    local longest_turn = math.min(turn_size, Tenants.usual_concurrency() or turn_size)
    local jobs_per_turn = math.max(math.min(longest_turn, turns.active_jobs / turns.active), 1)
    while not is_full() and turns.ring_start < turns.ring_end do
      local wanted = math.ceil((max_jobs - count) / jobs_per_turn) + passed + 1
      local names = redis.call('LRANGE', Q.ring, 0, math.min(wanted, MAX_JOBS))
      if #names == 0 then error('a queue has lost the order of its tenants') end
      local done = take_turns_of(names, true, back)
      redis.call('LTRIM', Q.ring, done, -1)
      turns.ring_start = turns.ring_start + done
    end
    while not is_full() and #back > 0 do
      local names, later = back, {}
      back = { unpack(names, take_turns_of(names, false, later) + 1) }
      for _, name in ipairs(later) do back[#back + 1] = name end
    end
    taken.exhausted = not is_full()
    for _, name in ipairs(back) do
      local number = Tenants.push_to_ring(name)
      if name ~= '' then Tenants.move(Tenants.mark(Tenants.get(name)), number, '') end
    end
  end

  if turns.active > 0 then
    for _, name in ipairs(first) do
      local tenant = Tenants.get(name)
      if not is_full() and not Tenants.held_until(tenant) then take_from(tenant, 1) end
    end
    take_turns()
  else
    repeat until not take_untenanted()
    taken.exhausted = not is_full()
  end
  finish_search()
  taken.units = units
  return taken
end

-- Tenants' lines: the ready jobs of one tenant, by priority and then in order.
--
-- `Q.tenant_jobs` has an entry for each job that has a tenant or a cost, until the job ends. Those of the default class
-- wait in a list that is linked through these entries, from the tenant's `head` to its `tail`. So a claim takes one job
-- from each of a thousand tenants with one command. The others wait in the sorted set `Q.lines`.
local Lines = { jobs = Hash.new(Q.tenant_jobs) }

do
  -- Its tenant or ''; the next job of its list; its cost; its size in bytes; its number as in `S.index`, or 0 if that
  -- has to be looked up; 1 if it ignores limits; and the previous job of its list. The two neighbours count only while
  -- it is in that list, and is not the tail or the head.
  local ENTRY = '>ssI4I4dBs'
  local jobs, unpack_entry = Lines.jobs, struct.unpack

  local function read(id)
    local entry = jobs:get(id)
    if entry then return unpack_entry(ENTRY, entry) end
  end

  -- Changes those of the job's links, its size and its number that are given.
  local function change(id, following, previous, size, number)
    local name, old_following, cost, old_size, old_number, ignores_limits, old_previous = read(id)
    size, number = math.max(size or 0, old_size), number or old_number
    following, previous = following or old_following, previous or old_previous
    jobs:set(id, struct.pack(ENTRY, name, following, cost, size, number, ignores_limits, previous))
  end

  -- The name of the job's tenant, if it has one.
  function Lines.tenant_of(id)
    local name = read(id)
    return name ~= '' and name or nil
  end

  function Lines.cost_of(id)
    return select(3, read(id)) or 1
  end

  -- Records the number of a job that this script has added, which saves its claim a look-up.
  function Lines.set_number(id, number)
    if jobs.known[id] then change(id, nil, nil, nil, number) end
  end

  -- Records that the job's record or status has this many bytes now.
  function Lines.grow(id, size)
    if jobs:get(id) then change(id, nil, nil, size) end
  end

  -- Loads what it takes for jobs to join the lines of these tenants.
  function Lines.fetch_tails(names)
    local tails = {}
    Tenants.fetch(names)
    for _, name in ipairs(names) do
      local tenant = Tenants.get(name)
      if tenant and tenant.tail ~= '' then tails[#tails + 1] = tenant.tail end
    end
    jobs:fetch(tails)
  end

  -- The same, for jobs that are stored already.
  function Lines.fetch(ids)
    local names = {}
    jobs:fetch(ids)
    for _, id in ipairs(ids) do names[#names + 1] = Lines.tenant_of(id) end
    Lines.fetch_tails(names)
  end

  local function link(tenant, id, to_front)
    if tenant.head == '' then
      tenant.head, tenant.tail = id, id
    elseif to_front then
      change(id, tenant.head)
      change(tenant.head, nil, id)
      tenant.head = id
    else
      change(id, nil, tenant.tail)
      change(tenant.tail, id)
      tenant.tail = id
    end
  end

  local function unlink(tenant, id)
    local _, following, _, _, _, _, previous = read(id)
    local is_head, is_tail = tenant.head == id, tenant.tail == id
    if is_head then tenant.head = is_tail and '' or following end
    if is_tail then tenant.tail = is_head and '' or previous end
    if not is_head and not is_tail then
      change(previous, following)
      change(following, nil, previous)
    end
  end

  -- Takes over from `Positions.push` for a job that has a tenant. Says whether it has. machine/lines.rs explains what
  -- becomes of a job in an exclusive class.
  local function put_in_line(id, class, to_front)
    local name, _, _, _, _, ignores_limits = read(id)
    local is_exclusive = string.byte(class) == 120
    if not name or name == '' or is_exclusive and ignores_limits == 1 then return false end
    local tenant = Tenants.mark(Tenants.get(name))
    if is_exclusive and to_front then
      tenant.running = tenant.running + 1
      return false
    elseif is_exclusive then
      local rank = tonumber(string.sub(class, 2), 16) - 0x7fffffff
      class = (rank < 0 and 'h' or rank > 0 and 'l' or 'i') .. string.sub(class, 2)
    end
    tenant.in_line = tenant.in_line + 1
    if class == Positions.DEFAULT_CLASS then
      link(tenant, id, to_front)
    else
      tenant.sorted = tenant.sorted + 1
      Positions.add_sorted(id, 't', class, 0, name, to_front)
    end
    return true
  end

  -- Call it once the queue may have a job with a tenant.
  function Lines.enable()
    Positions.put_in_line, Positions.fetch_for_push = put_in_line, Lines.fetch
  end

  -- Records a job that has yet to get its position. `name` is '' if it only has a cost.
  function Lines.add(id, name, cost, size, ignores_limits)
    jobs:set(id, struct.pack(ENTRY, name, '', cost, size, 0, ignores_limits and 1 or 0, ''))
    if name == '' then return end
    local tenant = Tenants.mark(Tenants.get(name))
    tenant.unfinished = tenant.unfinished + 1
    Lines.enable()
  end

  -- Loads the entries of the first `counts[n]` jobs of each tenant's list, with one command for all first jobs, one for
  -- all second ones, and so on.
  function Lines.fetch_first(tenants, counts)
    local ids, depth, known = {}, 0, jobs.known
    for n = 1, #tenants do ids[n] = tenants[n].head end
    while #ids > 0 do
      jobs:fetch(ids)
      local next_ids, count = {}, 0
      depth = depth + 1
      for n = 1, #ids do
        local tenant, id = tenants[n], ids[n]
        if counts[n] > depth and id ~= tenant.tail then
          count = count + 1
          tenants[count], counts[count] = tenant, counts[n]
          next_ids[count] = unpack_entry('s', known[id], #tenant.name + 2)
        end
      end
      ids = next_ids
    end
  end

  -- Takes the tenant's next job out of its line, to be claimed. Gives its id, its cost, its size and its number.
  function Lines.pop(tenant)
    local id = tenant.head
    if tenant.sorted > 0 then
      local entry = redis.call('ZRANGEBYLEX', Q.lines, '[' .. tenant.name .. '\0', '+', 'LIMIT', 0, 1)[1]
      if id == '' or string.byte(entry, #tenant.name + 2) == 104 then
        id, tenant.sorted = Positions.id_of(entry), tenant.sorted - 1
        redis.call('ZREM', Q.lines, entry)
        Positions.by_id:set(id, false)
      end
    end
    local packed = jobs.known[id] or jobs:get(id)
    local following, cost, size, number = unpack_entry('>sI4I4d', packed, #tenant.name + 2)
    if id == tenant.head then
      if id == tenant.tail then tenant.head, tenant.tail = '', '' else tenant.head = following end
    end
    tenant.in_line, tenant.running = tenant.in_line - 1, tenant.running + 1
    return id, cost, size, number
  end

  -- Counts the claim of a job in an exclusive class.
  function Lines.claim_exclusive(id)
    local name, _, cost, _, _, ignores_limits = read(id)
    if not name or name == '' then return end
    local tenant = Tenants.mark(Tenants.get(name))
    Tenants.turns()
    if ignores_limits == 1 then tenant.running = tenant.running + 1 else Tenants.spend(tenant, cost) end
  end

  -- Gives a parked job's cost back to its tenant, if it has one.
  function Lines.refund(id)
    local name, _, cost, _, _, ignores_limits = read(id)
    if not name or name == '' or ignores_limits == 1 then return end
    Tenants.turns()
    Tenants.refund(Tenants.get(name), cost)
  end

  function Lines.is_paused(id)
    local name = Lines.tenant_of(id)
    return name and Tenants.get(name).controls.paused_until > Base.now
  end

  -- Counts that a waiting job leaves its position, which is nil if it is ready in the default class. Says whether the
  -- job has a tenant.
  function Lines.leave(id, position)
    local name, _, _, _, _, ignores_limits = read(id)
    if not name or name == '' then return false end
    local tenant, is_sorted = Tenants.get(name), Base.starts(position, 't')
    if not position or is_sorted then
      if is_sorted then tenant.sorted = tenant.sorted - 1 else unlink(tenant, id) end
      Tenants.mark(tenant).in_line = tenant.in_line - 1
    elseif Base.starts(position, 'qx') and ignores_limits == 0 then
      Tenants.mark(tenant).running = tenant.running - 1
    end
    return true
  end

  -- Forgets a waiting job that has left its position, and ends.
  function Lines.forget(id)
    local name = Lines.tenant_of(id)
    if name then
      local tenant = Tenants.mark(Tenants.get(name))
      tenant.unfinished = tenant.unfinished - 1
    end
    if jobs:get(id) then jobs:set(id, false) end
  end

  -- Counts that these jobs no longer run. All have ended, but those in `waiting`. `names` has the tenants of some that
  -- have ended, by their places in `ids`. The entries of the others must be loaded.
  function Lines.settled(ids, waiting, names)
    local known, ended, count = jobs.known, {}, 0
    for n = 1, #ids do
      local id = ids[n]
      local entry = known[id]
      if entry then
        names[n] = unpack_entry('s', entry)
        if not waiting[id] then jobs:set(id, false) end
      elseif names[n] then
        count, ended[count + 1] = count + 1, id
      else
        names[n] = ''
      end
    end
    Base.each('HDEL', jobs.key, ended)
    local tenants = Tenants.fetch(names)
    for n = 1, #ids do
      local tenant = tenants[names[n]]
      if tenant then
        if tenant.mark ~= 1 then Tenants.mark(tenant) end
        tenant.running = tenant.running - 1
        if not waiting[ids[n]] then tenant.unfinished = tenant.unfinished - 1 end
      end
    end
  end
end

-- Tenants' lines: the ready jobs of one tenant, by priority and then in order.
--
-- Most wait in the tenant's list (chunks.lua). Those that have a priority, or that were put back at the front, wait in
-- the sorted set `Q.lines`.
local Lines = {}

do
  -- Whether the queue may have a job with a tenant.
  function Lines.are_enabled()
    return Positions.put_in_line ~= nil
  end

  -- What `Entries.get` gives, if the job has a tenant. The job must not have ended.
  local function tenants_job(id)
    local job = Lines.are_enabled() and Entries.get(id)
    return job and job.tenant ~= '' and job
  end

  -- The name of the job's tenant, if it has one.
  function Lines.tenant_of(id)
    local job = tenants_job(id)
    return job and job.tenant or nil
  end

  function Lines.cost_of(id)
    local job = Entries.get(id)
    return job and job.cost or 1
  end

  -- Records that the job's record or status has this many bytes now.
  function Lines.grow(id, size)
    local job = tenants_job(id)
    if job and size > job.size then
      job.size = size
      Entries.set(id, job)
    end
  end

  -- Loads what it takes for these jobs to join their lines.
  local function fetch(ids)
    local names = {}
    Entries.fetch(ids)
    for _, id in ipairs(ids) do names[#names + 1] = Lines.tenant_of(id) end
    Tenants.fetch(names)
  end

  -- Takes over from `Positions.push` for a job that has a tenant. Says whether it has. machine/lines.rs explains what
  -- becomes of a job in an exclusive class.
  local function put_in_line(id, class, to_front)
    local job, is_exclusive = tenants_job(id), string.byte(class) == 120
    if not job or is_exclusive and job.ignores_limits then return false end
    local tenant = Tenants.mark(Tenants.get(job.tenant))
    if is_exclusive and to_front then
      tenant.running = tenant.running + 1
      return false
    elseif is_exclusive then
      local rank = tonumber(string.sub(class, 2), 16) - 0x7fffffff
      class = (rank < 0 and 'h' or rank > 0 and 'l' or 'i') .. string.sub(class, 2)
    end
    tenant.in_line = tenant.in_line + 1
    if class == Positions.DEFAULT_CLASS and not to_front then
      Chunks.append(tenant, id, job)
    else
      tenant.sorted = tenant.sorted + 1
      Positions.add_sorted(id, 't', class, 0, job.tenant, to_front)
    end
    return true
  end

  -- Call it once the queue may have a job with a tenant.
  function Lines.enable()
    Positions.put_in_line, Positions.fetch_for_push = put_in_line, fetch
  end

  -- Records a job that has yet to get its position. `flow` is as flow.lua parses it, and has a tenant or a cost.
  function Lines.add(id, flow, size)
    Entries.set(id, { number = 0, cost = flow.cost, ignores_limits = flow.ignores_limits,
      is_debounced = flow.due ~= nil, size = size, chunk = 0, tenant = flow.tenant })
    if flow.tenant == '' then return end
    local tenant = Tenants.mark(Tenants.get(flow.tenant))
    tenant.unfinished = tenant.unfinished + 1
    Lines.enable()
  end

  -- Takes the tenant's first job out of `Q.lines`, unless its priority is lowered and the list has a job. Gives its id.
  local function pop_sorted(tenant)
    local entry = redis.call('ZRANGEBYLEX', Q.lines, '[' .. tenant.name .. '\0', '+', 'LIMIT', 0, 1)[1]
    if tenant.in_line > tenant.sorted and Base.starts(entry, tenant.name .. '\0l') then return nil end
    local id = Positions.id_of(entry)
    tenant.sorted = tenant.sorted - 1
    redis.call('ZREM', Q.lines, entry)
    Positions.by_id:set(id, false)
    return id
  end

  -- Takes the marked tenant's next job out of its line, to be claimed. Gives its id, its cost, its size, and its number
  -- or 0.
  function Lines.pop(tenant)
    local id, cost, size, number = tenant.sorted > 0 and pop_sorted(tenant), nil, nil, 0
    tenant.in_line, tenant.running = tenant.in_line - 1, tenant.running + 1
    if not id then id, cost, size, number = Chunks.pop(tenant) end
    if number > 0 then return id, cost, size, number end
    local job = Entries.get(id)
    return id, job.cost, job.size, job.number
  end

  -- Counts the claim of a job in an exclusive class.
  function Lines.claim_exclusive(id)
    local job = tenants_job(id)
    if not job then return end
    local tenant = Tenants.mark(Tenants.get(job.tenant))
    Tenants.turns()
    local _, period = Tenants.limits_of(tenant)
    if job.ignores_limits then
      tenant.running = tenant.running + 1
    elseif period > 0 then
      Tenants.spend(tenant, job.cost, period)
    end
  end

  -- Gives a parked job's cost back to its tenant, if it has one.
  function Lines.refund(id)
    local job = tenants_job(id)
    if not job or job.ignores_limits then return end
    Tenants.turns()
    Tenants.refund(Tenants.get(job.tenant), job.cost)
  end

  function Lines.is_paused(id)
    local name = Lines.tenant_of(id)
    return name and Tenants.get(name).controls.paused_until > Base.now
  end

  -- Counts that a waiting job leaves its position, which is nil if it is ready and in a list. Says whether the job has
  -- a tenant.
  function Lines.leave(id, position)
    local job = tenants_job(id)
    if not job then return false end
    local tenant = Tenants.get(job.tenant)
    if not position or Base.starts(position, 't') then
      Tenants.mark(tenant).in_line = tenant.in_line - 1
      if position then tenant.sorted = tenant.sorted - 1 else Chunks.remove(tenant, id, job) end
    elseif Base.starts(position, 'qx') and not job.ignores_limits then
      Tenants.mark(tenant).running = tenant.running - 1
    end
    return true
  end

  -- Counts that a waiting job, which has left its position, ends.
  function Lines.forget(id)
    local name = Lines.tenant_of(id)
    if name then
      local tenant = Tenants.mark(Tenants.get(name))
      tenant.unfinished = tenant.unfinished - 1
    end
  end

  -- Counts that these jobs no longer run. All have ended, but those in `waiting`. `names` has the tenants of some, by
  -- their places in `ids`.
  function Lines.settled(ids, waiting, names)
    for n = 1, #ids do
      if not names[n] then names[n] = Lines.tenant_of(ids[n]) or '' end
    end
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

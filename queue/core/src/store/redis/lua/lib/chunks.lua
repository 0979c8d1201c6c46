-- The list of each tenant's ready jobs of the default class. It is stored in chunks of a few jobs.
--
-- The first chunk is a part of the tenant's state, so a claim mostly reads nothing else to take a tenant's next jobs.
-- `Q.line_chunks` has the others, each under the tenant's name, '\n' and its number. A chunk has the jobs that were
-- appended one after another, less those that have left. Consecutive chunks that have lost all their jobs are a *gap*.
-- Only its two ends are stored, each as '\0' and the number of the other. So a claim crosses any gap in one step.
--
-- Of a tenant's fields, `jobs` has its first chunk from the byte `offset` on, and `first_chunk` that chunk's number.
-- `appended` counts the jobs that have joined the list since it was last empty.
local Chunks = { SIZE = 8 }

do
  -- A job's id, its cost, its size in bytes, and its number in `S.index`. A number of 0 means: read the job's entry.
  local ITEM = '>sI4I4d'
  local stored, floor, unpack_item = Hash.new(Q.line_chunks), math.floor, struct.unpack
  -- The jobs that were appended, but are in no chunk yet. They wait until `Insert.append` has numbered the new ones.
  local pending, pending_count = {}, 0

  function Chunks.field(name, number)
    return name .. '\n' .. Base.digits(number)
  end

  -- Adds the ids in a chunk, from its byte `offset` on, to `ids`.
  function Chunks.list(chunk, offset, ids)
    while offset <= #chunk and string.byte(chunk, offset) > 0 do
      local id, _, _, _, following = unpack_item(ITEM, chunk, offset)
      ids[#ids + 1], offset = id, following
    end
    return ids
  end

  -- `job` is what `Entries.get` gives for `id`. Mark the tenant first, here as for `Chunks.pop` and `Chunks.remove`.
  function Chunks.append(tenant, id, job)
    job.chunk, tenant.appended = floor(tenant.appended / Chunks.SIZE), tenant.appended + 1
    Entries.set(id, job)
    pending_count, pending[pending_count + 1] = pending_count + 1, id
  end

  local function flush()
    local fields, missing = {}, {}
    for n = 1, pending_count do
      local job = Entries.get(pending[n])
      fields[n] = job.chunk ~= Tenants.get(job.tenant).first_chunk and Chunks.field(job.tenant, job.chunk)
      missing[#missing + 1] = fields[n] or nil
    end
    stored:fetch(missing)
    for n = 1, pending_count do
      local job, field = Entries.get(pending[n]), fields[n]
      -- An update may change the size of a debounced job while it is in line.
      local item = struct.pack(ITEM, pending[n], job.cost, job.size, job.is_debounced and 0 or job.number)
      if field then
        stored:set(field, (stored:get(field) or '') .. item)
      else
        local tenant = Tenants.get(job.tenant)
        tenant.jobs = tenant.jobs .. item
      end
    end
    pending_count = 0
  end

  -- If a gap has one of its ends at this chunk, deletes that end, and gives the number of the other.
  local function take_end_of_gap(tenant, number)
    local field = Chunks.field(tenant.name, number)
    local other_end = tonumber(string.match(stored:get(field) or '', '^%z(%d+)$'))
    if other_end then stored:set(field, false) end
    return other_end
  end

  -- Call it when a chunk other than the first has lost its last job.
  local function add_to_gap(tenant, number)
    local first, last = take_end_of_gap(tenant, number - 1) or number, take_end_of_gap(tenant, number + 1) or number
    stored:set(Chunks.field(tenant.name, number), false)
    stored:set(Chunks.field(tenant.name, first), '\0' .. Base.digits(last))
    stored:set(Chunks.field(tenant.name, last), '\0' .. Base.digits(first))
    -- No later job may be appended to it.
    tenant.appended = math.max(tenant.appended, (number + 1) * Chunks.SIZE)
  end

  -- Call it when the first chunk has no job left.
  local function go_to_next_chunk(tenant)
    local number, chunk = tenant.first_chunk + 1, nil
    if number * Chunks.SIZE < tenant.appended then
      local end_of_gap = take_end_of_gap(tenant, number)
      if end_of_gap then
        stored:set(Chunks.field(tenant.name, end_of_gap), false)
        number = end_of_gap + 1
      end
      local field = Chunks.field(tenant.name, number)
      chunk = stored:get(field)
      stored:set(field, false)
    end
    if not chunk then chunk, number, tenant.appended = '', 0, 0 end
    tenant.jobs, tenant.offset, tenant.first_chunk = chunk, 1, number
  end

  -- Takes the first job. Gives what `ITEM` has.
  function Chunks.pop(tenant)
    if pending_count > 0 then flush() end
    local jobs = tenant.jobs
    local id, cost, size, number, offset = unpack_item(ITEM, jobs, tenant.offset)
    if offset > #jobs then go_to_next_chunk(tenant) else tenant.offset = offset end
    return id, cost, size, number
  end

  local function without(id, chunk, offset)
    local start = offset
    while start <= #chunk do
      local its_id, _, _, _, following = unpack_item(ITEM, chunk, start)
      if its_id == id then return string.sub(chunk, offset, start - 1) .. string.sub(chunk, following) end
      start = following
    end
    return string.sub(chunk, offset)
  end

  -- Takes out a job from anywhere in the list.
  function Chunks.remove(tenant, id, job)
    if pending_count > 0 then flush() end
    if job.chunk == tenant.first_chunk then
      tenant.jobs, tenant.offset = without(id, tenant.jobs, tenant.offset), 1
      if tenant.jobs == '' then go_to_next_chunk(tenant) end
    else
      local field = Chunks.field(tenant.name, job.chunk)
      local chunk = without(id, stored:get(field) or '', 1)
      if chunk == '' then add_to_gap(tenant, job.chunk) else stored:set(field, chunk) end
    end
  end

  -- Call it before `Tenants.save`.
  function Chunks.save()
    if pending_count > 0 then flush() end
    stored:save()
  end
end

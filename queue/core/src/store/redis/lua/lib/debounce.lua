-- Debouncing: an enqueue replaces the payload of the job that has its key, and puts that job off. machine/debounce.rs
-- explains successors.
--
-- `Q.debounces` has each debounced job until it is first claimed: when it is due, the latest that it may be, and its
-- task.
local Debounce = { jobs = Hash.new(Q.debounces) }

do
  -- By id, the record of the last update that the job has taken.
  local jobs, updates = Debounce.jobs, {}

  local function read(id)
    local due, latest, task = string.match(jobs:get(id) or '', '^(%d+) (%d+) (.*)$')
    return tonumber(due), tonumber(latest), task
  end

  function Debounce.set(id, due, latest, task)
    jobs:set(id, string.format('%d %d %s', due, latest, task))
  end

  -- Call it for jobs that are claimed, or end.
  function Debounce.forget(ids)
    jobs:fetch(ids)
    for _, id in ipairs(ids) do
      if jobs:get(id) then jobs:set(id, false) end
    end
  end

  local function waits_for_key(id)
    return tonumber(string.match(Positions.by_id:get(id) or '', '^s.........(............)') or '0', 16) == NEVER
  end

  local function reschedule(id, due)
    Positions.flush()
    local position, class = Positions.by_id:get(id), Positions.class_of(id)
    Withdraw.from_position(id)
    Positions.delay(id, 's', class, due, Base.starts(position, 's') and string.sub(position, 37) or '')
  end

  -- A job that has joined its group keeps its place there. So does a ready one that may be put off no longer.
  local function put_off(id, wanted)
    local _, latest, task = read(id)
    local due, is_scheduled = math.min(wanted, latest), Base.starts(Positions.by_id:get(id), 's')
    Debounce.set(id, due, latest, task)
    if not Groups.links:get(id) and not waits_for_key(id) and (is_scheduled or due > Base.now) then
      reschedule(id, due)
    end
  end

  -- Decides about a debounced job whose `flow` is as flow.lua parses it. Gives the id and task of the job that it
  -- duplicates. Otherwise it is to be stored, and the third result is the slot in which it waits for its key, if any.
  function Debounce.meet(claim, flow, record)
    local holder, _, slot = Uniques.holder(claim, true)
    if not holder then return nil end
    local function takes_update(id)
      return select(3, read(id)) == claim.task and (Lines.tenant_of(id) or '') == flow.tenant
        and not Expiry.has_come(id)
    end
    local id = takes_update(holder) and holder or Uniques.successor(slot)
    if not id then return nil, nil, slot end
    if takes_update(id) then
      updates[id] = record
      put_off(id, flow.due)
    end
    return id, select(3, read(id))
  end

  -- The length of the part of a record that updates replace: see `append_spec` in codec.rs.
  local function update_length(record)
    return struct.unpack('>I4', record, #record - 3) + 4
  end

  -- Writes the payloads and headers that jobs have taken. Their records must be in their pages by now.
  function Debounce.save_updates()
    for id, update in pairs(updates) do
      local page, index = Records.find(id)
      local record = redis.call('LINDEX', Base.key('page', page), index)
      record = string.sub(record, 1, -update_length(record) - 1) .. string.sub(update, -update_length(update))
      redis.call('LSET', Base.key('page', page), index, record)
      Lines.grow(id, #record)
    end
    updates = {}
  end

  -- Schedules the successors whose keys have just become theirs.
  function Debounce.schedule_successors()
    for _, id in ipairs(Uniques.promoted) do
      local due = read(id)
      if due and waits_for_key(id) then reschedule(id, due) end
    end
    Uniques.promoted = {}
  end
end

-- Stores a batch of an export that belongs to the script's queue.
-- ARGV: the file's digest; the number of batches before this one; its kind, which names a function below; its items.
local each, Kinds = Progress.each_item, {}

-- Puts a job behind those in its place. A place is a kind of position, or 'e' for `Q.done`; a class; a time; '\n'; and
-- the rest of the position.
local last_end
local function put(id, place, status)
  local kind, class, time, rest = string.match(place, '^(.)(.........)(%d+)\n(.*)$')
  if kind == 'q' then
    Positions.push(id, class)
  elseif kind == 'b' then
    if class ~= Positions.DEFAULT_CLASS then Positions.by_id:set(id, 'b' .. class) end
  elseif kind == 'e' then
    -- Retention goes by the time of an entry, so jobs that ended at different times do not share one.
    if time ~= last_end then Ends.save() end
    last_end = time
    Ends.list(id, status)
  elseif kind == 'p' then
    Positions.counts:set('parked_version', Base.digits(Base.now * 1000))
    Positions.park(id, class, rest, Lines.tenant_of(id))
  else
    Positions.add_sorted(id, kind, class, tonumber(time), rest)
  end
end

-- `chosen_task` is the job's task if its sender chose its id. It is '' otherwise, as is all else that a job lacks.
-- A job with a `slot` and no `unique` waits for that key.
function Kinds.jobs()
  local ids, records, chosen_tasks, statuses, by_page = {}, {}, {}, {}, {}
  each(9, function(id, record, chosen_task, place, status, link, slot, unique, flow)
    local n = #ids + 1
    ids[n], records[n], chosen_tasks[n], statuses[n] = id, record, chosen_task ~= '' and chosen_task, status
    if flow ~= '' then Flow.add(id, Flow.parse(flow), record) end
    put(id, place, status)
    if link ~= '' then Waits.links:set(id, link) end
    if slot ~= '' and unique == '' then
      Uniques.wait_for(slot, id, string.match(record, '^[^\n]*'))
    elseif slot ~= '' then
      Uniques.keys:set(id, slot)
      Uniques.jobs:set(slot, unique)
    end
  end)
  Insert.append(ids, records, chosen_tasks)
  for n, entry in ipairs(Base.each('HMGET', S.index, ids)) do
    if statuses[n] ~= '' then
      local page = math.floor(Records.number(entry) / Records.PAGE_SIZE)
      local fields = by_page[page] or {}
      by_page[page], fields[#fields + 1] = fields, ids[n]
      fields[#fields + 1] = statuses[n]
    end
  end
  Records.write_statuses(by_page)
end

-- Sets one of the three lines of a job's link: see lib/groups.lua.
local NEXT, PREVIOUS, GROUP = 1, 2, 3
local function set_link(id, line, text)
  local lines = { string.match(Groups.links:get(id) or '\n\n', '^([^\n]*)\n([^\n]*)\n(.*)$') }
  lines[line] = text
  Groups.links:set(id, table.concat(lines, '\n'))
end

function Kinds.members()
  each(2, function(id, previous)
    set_link(id, PREVIOUS, previous)
    if previous ~= '' then set_link(previous, NEXT, id) end
  end)
end

function Kinds.groups()
  each(2, function(name, tails)
    Groups.tails:set(name, tails)
    for tail in string.gmatch(tails, '([^\t\n]+)\t') do set_link(tail, GROUP, name) end
  end)
end

function Kinds.tenants()
  each(4, function(name, controls, spent_until, last_cost)
    local tenant = Tenants.mark(Tenants.get(name))
    tenant.controls = Tenants.parse_controls(controls)
    tenant.spent_until, tenant.last_cost = tonumber(spent_until), tonumber(last_cost)
    Tenants.throttle(name, tenant.controls.throttled_until)
  end)
end

Kinds[ARGV[3]]()
Tenants.place(true)
Uniques.save()
Waits.save()
Ends.save()
Groups.save()
Flow.save()
Positions.save()
Progress.count_batch()

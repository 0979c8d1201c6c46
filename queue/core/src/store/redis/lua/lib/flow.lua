-- Follows the jobs that have a tenant, a cost, an expiry or a debounce through their lives. A queue with none of those
-- pays one command for it.
--
-- A job's flow control is these, with spaces between them: its cost; 1 if it ignores limits, or else 0; its expiry as
-- in `Q.expiring`; when it is due and the latest that it may be, if it is debounced; and its tenant. Any but the first
-- two may be empty. For a plain job, the whole is empty.
local Flow = { in_use = redis.call('EXISTS', Q.tenants, Q.expiring, Q.debounces) > 0 }

if not Flow.in_use then
  Tenants.states.empty, Expiry.times.empty, Debounce.jobs.empty = true, true, true
elseif not Tenants.states:unused() then
  Lines.enable()
end

function Flow.parse(text)
  if text == '' then return nil end
  local cost, ignores_limits, expiry, due, latest, tenant = string.match(text, '^(%d+) (%d) (%S*) (%d*) (%d*) (.*)$')
  return { cost = tonumber(cost), ignores_limits = ignores_limits == '1', expiry = expiry, due = tonumber(due),
    latest = tonumber(latest), tenant = tenant }
end

-- Call it for a new or retried job, before that gets its position.
function Flow.add(id, flow, record)
  Flow.in_use = true
  if flow.tenant ~= '' or flow.cost ~= 1 then Lines.add(id, flow, #record) end
  if flow.expiry ~= '' then Expiry.set(id, flow.expiry) end
  if flow.due then Debounce.set(id, flow.due, flow.latest, string.match(record, '^[^\n]*')) end
end

-- Gives the expiries of the claimed jobs, as `Expiry.claimed` does, or an empty list if none has one.
function Flow.claimed(ids)
  if not Flow.in_use then return {} end
  if Debounce.jobs:in_use() then Debounce.forget(ids) end
  return Expiry.times:in_use() and Expiry.claimed(ids) or {}
end

-- `waiting` has the code of the transition of each of these jobs that has not ended. `tenants` is as
-- `Lines.settled` takes it.
function Flow.settled(ids, waiting, tenants)
  if not Flow.in_use then return end
  if Lines.are_enabled() then Lines.settled(ids, waiting, tenants) end
  if Expiry.times:in_use() then Expiry.settled(ids, waiting) end
end

-- Call it for a waiting job that has left its position, and ends.
function Flow.forget(id)
  if not Flow.in_use then return end
  Lines.forget(id)
  Expiry.clear(id)
  Debounce.forget({ id })
end

-- Call it before `Positions.save`.
function Flow.save()
  Chunks.save()
  Entries.save()
  Tenants.save()
  if not Flow.in_use then return end
  Expiry.save()
  Debounce.jobs:save()
end

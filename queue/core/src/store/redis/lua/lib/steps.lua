-- Writes jobs' steps, and lets a job wait for one that somebody else writes. job/workflow_steps.rs explains the names.
--
--   steps:ID      a step's name -> its value
--   S.step_names  id -> those names in order, each after a '\n'. Of the ends of other jobs, it lists only the first,
--                 since a job may have very many.
local Steps = { AWAITED = '\3awaited' }

function Steps.end_name(wait, index)
  return string.format('\2%s %06d', wait, index)
end

function Steps.get(id, name)
  return redis.call('HGET', Base.key('steps', id), name)
end

do
  -- The jobs that are known to have an end in their lists.
  local lists_an_end = {}

  function Steps.set(id, name, value)
    local is_end = string.byte(name) == 2
    if redis.call('HSET', Base.key('steps', id), name, value) == 0 or is_end and lists_an_end[id] then return end
    local names = redis.call('HGET', S.step_names, id) or ''
    if not (is_end and string.find(names, '\n\2', 1, true)) then
      redis.call('HSET', S.step_names, id, names .. '\n' .. name)
    end
    lists_an_end[id] = lists_an_end[id] or is_end
  end
end

-- Gives the time at which the job stops waiting, unless it is woken before. `record` may be ''.
function Steps.begin_wait(id, awaited, deadline, record, value)
  if record ~= '' then Steps.set(id, record, value) end
  Steps.set(id, Steps.AWAITED, awaited)
  return redis.call('HSTRLEN', Base.key('steps', id), awaited) > 0 and Base.now or math.max(deadline, Base.now)
end

do
  -- By id, for the jobs that this script has delivered to: the step that each waits for, or ''.
  local awaited = {}

  -- Writes a step of a job, if the queue has that job. If the job waits for the step, it becomes ready.
  function Steps.deliver(id, name, value)
    if not awaited[id] then
      if not Records.find_in_queue(id) then return end
      awaited[id] = Steps.get(id, Steps.AWAITED) or ''
    end
    Steps.set(id, name, value)
    local position = awaited[id] == name and value ~= '' and Positions.by_id:get(id)
    if Base.starts(position, 'w') then
      Positions.flush()
      Positions.remove(id)
      Positions.push(id, string.sub(position, 2, 10))
    end
  end
end

-- Counts an operator's retry of a job that has ever waited, so that it looks at its children again.
function Steps.count_operator_retry(id)
  if Steps.get(id, Steps.AWAITED) then Steps.set(id, '\3retries', (tonumber(Steps.get(id, '\3retries')) or 0) + 1) end
end

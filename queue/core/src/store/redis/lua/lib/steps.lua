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

  -- Adds names to a job's list. Each of them starts with a '\n'.
  function Steps.list(id, new_names)
    redis.call('HSET', S.step_names, id, (redis.call('HGET', S.step_names, id) or '') .. new_names)
  end

  function Steps.set(id, name, value)
    if redis.call('HSET', Base.key('steps', id), name, value) == 0 then return end
    if string.byte(name) == 2 then
      local is_listed = lists_an_end[id] or string.find(redis.call('HGET', S.step_names, id) or '', '\n\2', 1, true)
      lists_an_end[id] = true
      if is_listed then return end
    end
    Steps.list(id, '\n' .. name)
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

  -- Makes a job of the queue ready, if it waits for this step.
  function Steps.wake(id, name)
    awaited[id] = awaited[id] or Steps.get(id, Steps.AWAITED) or ''
    local position = awaited[id] == name and Positions.by_id:get(id)
    if Base.starts(position, 'w') then
      Positions.flush()
      Positions.remove(id)
      Positions.push(id, string.sub(position, 2, 10))
    end
  end

  -- Writes a step of a job, if the queue has that job, and wakes the job.
  function Steps.deliver(id, name, value)
    if not (awaited[id] or Records.find_in_queue(id)) then return end
    Steps.set(id, name, value)
    if value ~= '' then Steps.wake(id, name) end
  end
end

-- Counts an operator's retry of a job that has ever waited, so that it looks at its children again.
function Steps.count_operator_retry(id)
  if Steps.get(id, Steps.AWAITED) then Steps.set(id, '\3retries', (tonumber(Steps.get(id, '\3retries')) or 0) + 1) end
end

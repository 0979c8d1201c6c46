-- Applies what an operator does to jobs, each only if the job's state allows it.
-- ARGV: for each job its id; one of 'c' cancel, 'd' delete, 'm' make due, 'x' expire with its new history or '', and
--       'r' retry with class, flow control, '\n' and group; its unique claim or ''; and its caller's queue, '\n' and
--       id, or ''.
-- Gives: for each job the state in which it was, and the job whose unique key kept it from being retried; or nothing
--        if the queue has no such job.
local ENDS = { s = 'succeeded', c = 'cancelled', d = 'dead' }
local KINDS = { s = 'scheduled', r = 'retrying', p = 'parked', w = 'waiting' }

local function state_of(id, page)
  if redis.call('HEXISTS', Q.claimed, id) == 1 then return 'running' end
  return ENDS[string.sub(Records.status_head(id, page), 1, 1)]
    or KINDS[string.sub(Positions.by_id:get(id) or '', 1, 1)]
    or 'ready'
end

-- Takes a job that is not running out of wherever it is listed, and out of its group.
local function withdraw(id, state)
  if state == 'succeeded' or state == 'cancelled' then
    Positions.counts:add(state, -1)
    Ends.skips:add(id, 1)
    return
  end
  Withdraw.from_position(id)
  if state ~= 'dead' then Flow.forget(id) end
  Groups.advance({ id })
end

-- Makes a retrying job due now. It keeps its class, which is exclusive if it is suspected of killing nodes.
local function make_due(id)
  local position = Positions.by_id:get(id)
  if tonumber(string.sub(position, 11, 22), 16) <= Base.now then return end
  Positions.remove(id)
  Positions.delay(id, 'r', string.sub(position, 2, 10), Base.now, '')
end

-- Makes a dead or cancelled job ready, with its counts reset. If a job that has not ended holds its unique key, it
-- changes nothing and gives that job.
local function retry_ended(id, page, state, amendment, unique)
  local holder = unique and Uniques.holder(unique, true)
  if holder then return holder end
  if unique then Uniques.take(unique, id) end
  if state == 'cancelled' then withdraw(id, state) else Positions.remove(id) end
  local history = string.sub(Records.status(id, page), Records.STATUS_HEAD + 1)
  Records.write_statuses({ [page] = { id, Ends.stamp('-', 0) .. '\0\0\0\0\0\0' .. history } })
  local class, flow, group = string.match(amendment, '^.(.........)([^\n]*)\n(.*)$')
  -- A throttle may have given the job its plugin as a tenant (see lib/deal.lua). A retry starts without that.
  Entries.set(id, false)
  if flow ~= '' then
    Flow.add(id, Flow.parse(flow), redis.call('LINDEX', Base.key('page', page), (select(2, Records.find(id)))))
  end
  -- A job that still has its link has halted its group, and goes on as the head.
  Groups.join(id, class, Groups.links:get(id) and '' or group)
end

local found, ended, codes, retried = {}, {}, {}, {}
for n = 1, #ARGV / 4 do
  local id, amendment, claim, caller = unpack(ARGV, 4 * n - 3, 4 * n)
  local action, unique = string.sub(amendment, 1, 1), claim ~= '' and Uniques.claim(claim)
  local page = Records.find_in_queue(id)
  local state, key_holder = page and state_of(id, page), nil
  local over = state == 'succeeded' or state == 'cancelled' or state == 'dead'
  if state == 'running' then
    if action == 'c' then
      redis.call('SADD', Q.cancel_requested, id)
      Positions.must_notify = true
    end
  elseif state and not over and (action == 'c' or action == 'x' and Expiry.has_come(id)) then
    withdraw(id, state)
    Uniques.release({ id })
    local status = Ends.with_stamp(id, page, Ends.stamp('c', Base.now))
    if #amendment > 1 then
      status = string.sub(status .. '\0\0\0\0\0\0', 1, Records.STATUS_HEAD) .. string.sub(amendment, 2)
    end
    Records.write_statuses({ [page] = { id, status } })
    Ends.list(id, status)
    ended[#ended + 1], codes[id] = id, 'c'
  elseif state and action == 'd' then
    withdraw(id, state)
    if unique then Uniques.forget(unique, id) end
    Uniques.release({ id })
    Ends.delete({ id }, {})
    ended[#ended + 1], codes[id] = id, 'c'
  elseif (action == 'r' or action == 'm') and state == 'retrying' then
    if action == 'r' then Expiry.clear(id) end
    make_due(id)
  elseif action == 'r' and (state == 'dead' or state == 'cancelled') then
    key_holder = retry_ended(id, page, state, amendment, unique)
    retried[#retried + 1] = not key_holder and { id = id, caller = caller } or nil
  end
  found[n] = state and { state, key_holder or false } or false
  -- The next amendment may concern a job that this one has just moved.
  Positions.flush()
end
Debounce.schedule_successors()
Ends.announce(ended, codes)
for _, job in ipairs(retried) do
  -- A later amendment may have ended the job again.
  local page = Records.find_in_queue(job.id)
  if page and Base.starts(Records.status_head(job.id, page), '-') then
    Steps.count_operator_retry(job.id)
    if job.caller ~= '' then Waits.start_for_retried(job.id, job.caller) end
  end
end
Uniques.save()
Waits.save()
Ends.save()
Groups.save()
Flow.save()
Positions.save()

-- Claims and retention drop the entries to skip as they meet them. With no node running, nothing would. So a list
-- that holds nothing else is deleted here.
local stale = Positions.counts:number('ready_stale')
if stale > 0 and stale == redis.call('LLEN', Q.ready) then
  redis.call('UNLINK', Q.ready, Q.ready_skips)
  redis.call('HDEL', Q.counts, 'ready_stale')
end
if Positions.counts:number('succeeded') + Positions.counts:number('cancelled') == 0 then
  redis.call('UNLINK', Q.done, Q.done_skips)
end
Positions.forget_if_empty()
return found

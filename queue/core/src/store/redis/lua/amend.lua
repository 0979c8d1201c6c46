-- Applies what an operator does to jobs, each only if the job's state allows it.
-- Keys: shard, queue.
-- ARGV: queue, then each job's id and one of: 'c' cancel, 'd' delete, 'm' make due, 'r' retry with class and group.
-- Gives: the state in which each job was, or nothing if the queue has no such job.
local queue = ARGV[1]
local ENDS = { s = 'succeeded', c = 'cancelled', d = 'dead' }
local KINDS = { s = 'scheduled', r = 'retrying', p = 'parked' }

local function state_of(id)
  if not Base.starts(redis.call('HGET', S.jobs, id), queue .. '\n') then return false end
  if redis.call('HEXISTS', Q.claimed, id) == 1 then return 'running' end
  return ENDS[string.sub(redis.call('HGET', S.status, id) or '', 1, 1)]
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
  local was_sorted, was_blocked = Positions.remove(id), Groups.leave_if_blocked(id)
  if not was_sorted and not was_blocked then
    Positions.skips:add(id, 1)
    Positions.counts:add('ready_stale', 1)
  end
  Groups.advance({ id })
end

-- Makes a retrying job due now. It keeps its class, which is exclusive if it is suspected of killing nodes.
local function make_due(id)
  local position = Positions.by_id:get(id)
  if tonumber(string.sub(position, 11, 22), 16) <= Base.now then return end
  Positions.remove(id)
  Positions.delay(id, 'r', string.sub(position, 2, 10), Base.now, '')
end

-- Makes a dead or cancelled job ready, with its counts of attempts reset.
local function retry_ended(id, state, class, group)
  if state == 'cancelled' then withdraw(id, state) else Positions.remove(id) end
  local history = string.sub(redis.call('HGET', S.status, id), 15)
  redis.call('HSET', S.status, id, Ends.stamp('-', 0) .. '\0\0\0\0\0' .. history)
  Positions.note_size(math.max(#history, redis.call('HSTRLEN', S.jobs, id)))
  -- A job that still has its link has halted its group, and goes on as the head.
  Groups.join(id, class, Groups.links:get(id) and '' or group)
end

local states, ended, codes = {}, {}, {}
for i = 2, #ARGV, 2 do
  local id, action = ARGV[i], string.sub(ARGV[i + 1], 1, 1)
  local state = state_of(id)
  local over = state == 'succeeded' or state == 'cancelled' or state == 'dead'
  states[i / 2] = state
  if state == 'running' then
    if action == 'c' then
      redis.call('SADD', Q.cancel_requested, id)
      Positions.must_notify = true
    end
  elseif state and action == 'c' and not over then
    withdraw(id, state)
    local status = Ends.with_stamp(id, Ends.stamp('c', Base.now))
    redis.call('HSET', S.status, id, status)
    Ends.list(id, status)
    ended[#ended + 1], codes[id] = id, 'c'
  elseif state and action == 'd' then
    withdraw(id, state)
    Ends.delete({ id })
    ended[#ended + 1], codes[id] = id, 'c'
  elseif (action == 'r' or action == 'm') and state == 'retrying' then
    make_due(id)
  elseif action == 'r' and (state == 'dead' or state == 'cancelled') then
    retry_ended(id, state, string.sub(ARGV[i + 1], 2, 10), string.sub(ARGV[i + 1], 11))
  end
  -- The next amendment may concern a job that this one has just moved.
  Positions.flush()
end
Ends.follow_up(ended, codes)
Uniques.save()
Waits.save()
Ends.save()
Groups.save()
Positions.save(queue)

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
return states

-- Cancels, deletes, makes due or retries jobs, each only if its state allows it.
-- Keys: shard, queue. ARGV: queue, then for each job: id, and 'c', 'd', 'm', or 'r' with its lane and group.
-- Gives: the state in which each job was, or nothing if the queue has no such job.
local queue = ARGV[1]
local ENDS = { s = 'succeeded', c = 'cancelled', d = 'dead' }
local SEATS = { s = 'scheduled', r = 'retrying', p = 'parked' }

local function state_of(id)
  if not Base.starts(redis.call('HGET', S.jobs, id), queue .. '\n') then return false end
  if redis.call('HEXISTS', Q.held, id) == 1 then return 'running' end
  return ENDS[string.sub(redis.call('HGET', S.status, id) or '', 1, 1)]
    or SEATS[string.sub(Lines.seats:get(id) or '', 1, 1)]
    or 'ready'
end

-- Takes a job that is not running out of its line, or off the list of those that are done.
local function withdraw(id, state)
  if state == 'succeeded' or state == 'cancelled' then
    Lines.counts:add(state, -1)
    Ends.skips:add(id, 1)
    return
  end
  local seated, behind = Lines.unseat(id), Groups.leave_from_behind(id)
  if not seated and not behind then
    Lines.skips:add(id, 1)
    Lines.counts:add('ready_stale', 1)
  end
  Groups.advance({ id })
end

-- It keeps its lane, which is that of jobs that run alone if nodes have died under it.
local function make_due(id)
  local seat = Lines.seats:get(id)
  if tonumber(string.sub(seat, 11, 22), 16) <= Base.now then return end
  Lines.unseat(id)
  Lines.delay(id, 'r', string.sub(seat, 2, 10), Base.now, '')
end

local function revive(id, state, lane, group)
  if state == 'cancelled' then withdraw(id, state) else Lines.unseat(id) end
  local trail = string.sub(redis.call('HGET', S.status, id), 15)
  redis.call('HSET', S.status, id, Ends.stamp('-', 0) .. '\0\0\0\0\0' .. trail)
  Lines.note_size(math.max(#trail, redis.call('HSTRLEN', S.jobs, id)))
  -- A job that still has its link is the head of its group.
  Groups.join(id, lane, Groups.links:get(id) and '' or group)
end

local states, ended, letters = {}, {}, {}
for i = 2, #ARGV, 2 do
  local id, action = ARGV[i], string.sub(ARGV[i + 1], 1, 1)
  local state = state_of(id)
  local over = state == 'succeeded' or state == 'cancelled' or state == 'dead'
  states[i / 2] = state
  if state == 'running' then
    if action == 'c' then
      redis.call('SADD', Q.doomed, id)
      Lines.urgent = true
    end
  elseif state and action == 'c' and not over then
    withdraw(id, state)
    local status = Ends.restamped(id, Ends.stamp('c', Base.now))
    redis.call('HSET', S.status, id, status)
    Ends.list(id, status)
    ended[#ended + 1], letters[id] = id, 'c'
  elseif state and action == 'd' then
    withdraw(id, state)
    Ends.erase({ id })
    ended[#ended + 1], letters[id] = id, 'c'
  elseif (action == 'r' or action == 'm') and state == 'retrying' then
    make_due(id)
  elseif action == 'r' and (state == 'dead' or state == 'cancelled') then
    revive(id, state, string.sub(ARGV[i + 1], 2, 10), string.sub(ARGV[i + 1], 11))
  end
  -- The next amendment may concern a job that this one has just moved.
  Lines.flush()
end
Ends.announce(ended, letters)
Uniques.save()
Waits.save()
Ends.save()
Groups.save()
Lines.save(queue)

-- With no node to claim or trim, entries to skip would otherwise stay for ever.
local stale = Lines.counts:number('ready_stale')
if stale > 0 and stale == redis.call('LLEN', Q.ready) then
  redis.call('UNLINK', Q.ready, Q.ready_skips)
  redis.call('HDEL', Q.counts, 'ready_stale')
end
if Lines.counts:number('succeeded') + Lines.counts:number('cancelled') == 0 then
  redis.call('UNLINK', Q.done, Q.done_skips)
end
return states

-- Members' leases. `S.member_leases` has when each expires, or 'revoked'. Only revocation ends a lease.
local Leases = {}

function Leases.is_live(member)
  local lease = redis.call('HGET', S.member_leases, member)
  return lease and lease ~= 'revoked'
end

function Leases.is_revoked(member)
  return redis.call('HGET', S.member_leases, member) == 'revoked'
end

-- Gives an error reply if the member has lost its lease, or a later request of the pool has overtaken this one.
-- With `expects_no_gap`, the pool's previous request was answered. A gap in the sequence then means that a failover
-- or a restart has undone that request, and this one is refused too.
function Leases.refuse(member, partition, sequence, expects_no_gap)
  if not Leases.is_live(member) then return redis.error_reply('REVOKED lease') end
  local sequences, field = Base.key('sequences', member), partition .. '\n' .. Base.queue
  local step = sequence - (redis.call('HGET', sequences, field) or 0)
  if step < 1 then return redis.error_reply('STALE sequence') end
  if step > 1 and expects_no_gap then return redis.error_reply('BEHIND sequence') end
  redis.call('HSET', sequences, field, sequence)
end

-- Whether the member holds this job of the queue, under a live lease.
function Leases.holds(member, id)
  return Leases.is_live(member) and Base.starts(redis.call('HGET', Q.claimed, id), member .. '\n')
end

-- The claimed jobs of a queue whose holder starts with `prefix`: a member, or a member and a partition.
function Leases.held(queue, prefix)
  local holds, ids = redis.call('HGETALL', Base.key('claimed', queue)), {}
  for i = 1, #holds, 2 do
    if Base.starts(holds[i + 1], prefix) then ids[#ids + 1] = holds[i] end
  end
  return ids
end

-- The jobs that a member holds: each queue that has any, with their ids.
function Leases.held_by_queue(member)
  local held, seen = {}, {}
  for _, field in ipairs(redis.call('HKEYS', Base.key('sequences', member))) do
    local queue = string.match(field, '\n(.*)')
    local ids = seen[queue] and {} or Leases.held(queue, member .. '\n')
    seen[queue], held[#held + 1] = true, #ids > 0 and { queue, ids } or nil
  end
  return held
end

-- Members' leases. `S.leases` has when each expires, or 'revoked'. Only revocation ends a lease.
local Leases = {}

function Leases.is_live(member)
  local lease = redis.call('HGET', S.leases, member)
  return lease and lease ~= 'revoked'
end

function Leases.is_revoked(member)
  return redis.call('HGET', S.leases, member) == 'revoked'
end

-- Gives an error reply if the member has lost its lease, or a later request of the pool has overtaken this one.
-- With `expects_no_gap`, the pool's previous request was answered. A gap in the sequence then means that a failover
-- or a restart has undone that request, and this one is refused too.
function Leases.refuse(member, partition, queue, sequence, expects_no_gap)
  if not Leases.is_live(member) then return redis.error_reply('REVOKED lease') end
  local field = partition .. '\n' .. queue
  local step = sequence - (redis.call('HGET', K.sequences, field) or 0)
  if step < 1 then return redis.error_reply('STALE sequence') end
  if step > 1 and expects_no_gap then return redis.error_reply('BEHIND sequence') end
  redis.call('HSET', K.sequences, field, sequence)
end

-- The claimed jobs of the queue whose holder starts with `prefix`: a member, or a member and a partition.
function Leases.held(prefix)
  local holds, ids = redis.call('HGETALL', Q.claimed), {}
  for i = 1, #holds, 2 do
    if Base.starts(holds[i + 1], prefix) then ids[#ids + 1] = holds[i] end
  end
  return ids
end

-- Members and their leases. `S.leases` holds when each expires, or 'revoked'.
local Leases = {}

function Leases.stands(member)
  local lease = redis.call('HGET', S.leases, member)
  return lease and lease ~= 'revoked'
end

function Leases.is_revoked(member)
  return redis.call('HGET', S.leases, member) == 'revoked'
end

-- Admits a pool's request, or gives the error reply that refuses it. One that is `in_turn` follows a request
-- that was answered, so a gap before it means that a failover or a restart has undone that one.
function Leases.refuse(member, partition, queue, sequence, in_turn)
  if not Leases.stands(member) then return redis.error_reply('REVOKED lease') end
  local field = partition .. '\n' .. queue
  local step = sequence - (redis.call('HGET', K.sequences, field) or 0)
  if step < 1 then return redis.error_reply('STALE sequence') end
  if step > 1 and in_turn then return redis.error_reply('BEHIND sequence') end
  redis.call('HSET', K.sequences, field, sequence)
end

-- The jobs of the queue whose hold starts with `prefix`.
function Leases.held(prefix)
  local holds, ids = redis.call('HGETALL', Q.held), {}
  for i = 1, #holds, 2 do
    if Base.starts(holds[i + 1], prefix) then ids[#ids + 1] = holds[i] end
  end
  return ids
end

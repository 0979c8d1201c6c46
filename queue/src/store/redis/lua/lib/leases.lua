-- Members and their leases. `S.leases` holds when each expires, or 'revoked'.
local Leases = {}

function Leases.stands(member)
  local lease = redis.call('HGET', S.leases, member)
  return lease and lease ~= 'revoked'
end

function Leases.is_revoked(member)
  return redis.call('HGET', S.leases, member) == 'revoked'
end

-- Admits a pool's request, or gives the error reply that refuses it.
function Leases.refuse(member, partition, queue, sequence)
  if not Leases.stands(member) then return redis.error_reply('REVOKED lease') end
  local field = partition .. '\n' .. queue
  if tonumber(sequence) <= tonumber(redis.call('HGET', K.sequences, field) or -1) then
    return redis.error_reply('STALE sequence')
  end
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

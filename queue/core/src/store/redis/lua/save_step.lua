-- Saves a step of a job that the member holds. `S.steps` has the value under the job's id, '\n' and the
-- step's name, and under the id alone all its names, each after a '\n'.
-- Keys: shard, queue. ARGV: member, id, name, value.
local member, id, name, value = unpack(ARGV)
if not (Leases.is_live(member) and Base.starts(redis.call('HGET', Q.claimed, id), member .. '\n')) then
  return redis.error_reply('REVOKED hold')
end
if redis.call('HSET', S.steps, id .. '\n' .. name, value) == 1 then
  redis.call('HSET', S.steps, id, (redis.call('HGET', S.steps, id) or '') .. '\n' .. name)
end

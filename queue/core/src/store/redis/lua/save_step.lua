-- Saves a step of a job that the member holds. The hash `steps:ID` has its results by name, and `S.step_names` has
-- under its id all those names in order, each after a '\n'.
-- ARGV: member, id, name, value.
local member, id, name, value = unpack(ARGV)
if not Leases.holds(member, id) then return redis.error_reply('REVOKED hold') end
if redis.call('HSET', Base.key('steps', id), name, value) == 1 then
  redis.call('HSET', S.step_names, id, (redis.call('HGET', S.step_names, id) or '') .. '\n' .. name)
end

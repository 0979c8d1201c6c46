-- Saves a step of a job that the member holds.
-- ARGV: member, id, name, value.
local member, id, name, value = unpack(ARGV)
if not Leases.holds(member, id) then return redis.error_reply('REVOKED hold') end
Steps.set(id, name, value)

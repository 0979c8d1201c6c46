-- Reads a key of state for a running job, and reserves it unless a running job of more seniority has.
-- ARGV: the key, the job's id, its seniority. Gives: the value.
local key, id, seniority = unpack(ARGV)
local claimed_at = Records.claimed_at(id)
if claimed_at and not State.reserved_by(key, tonumber(seniority)) then
  redis.call('HSET', S.reservations, key, seniority .. '\n' .. Base.digits(claimed_at) .. '\n' .. id)
end
return redis.call('GET', Base.key('state', key))

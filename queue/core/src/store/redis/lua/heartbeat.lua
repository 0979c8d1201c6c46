-- Applies a member's heartbeat, with its revocations and its change to the cluster's state.
-- ARGV: member; 'take', 'renew' or 'give up'; the lease in milliseconds; status; report or ''; the revision of the
--       cluster's state or '', the new state, term, leader; then members to revoke, each with its lease's expiry.
-- Gives: what `Cluster.snapshot` gives.
local member, action, lease, status, report, revision, state, term, leader = unpack(ARGV, 1, 9)

local expires = Base.digits(Base.now + lease)
if action == 'take' then redis.call('HSETNX', S.member_leases, member, expires) end
if not Leases.is_live(member) then return Cluster.snapshot() end

local changed = action == 'give up' or redis.call('HGET', S.member_statuses, member) ~= status
redis.call('HSET', S.member_leases, member, action == 'give up' and 'revoked' or expires)
redis.call('HSET', S.member_statuses, member, status)
if report ~= '' then redis.call('HSET', S.reports, member, report) end
for i = 10, #ARGV, 2 do
  if redis.call('HGET', S.member_leases, ARGV[i]) == ARGV[i + 1] then
    redis.call('HSET', S.member_leases, ARGV[i], 'revoked')
    changed = true
  end
end
if revision ~= '' and Cluster.swap(revision, state, term, leader) then changed = true end

if changed then Base.notify('c') end
if action ~= 'give up' and redis.call('HGET', S.meta, 'leader') == member then Base.notify('l' .. member) end
return Cluster.snapshot()

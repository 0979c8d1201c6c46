-- Settles jobs that a member still holds after its lease was revoked.
-- Keys: shard, queue. ARGV: queue, member, then settlements.
-- Gives: the ids that it did not hold, or nothing if its lease is not revoked.
local queue, member = ARGV[1], ARGV[2]
if not Leases.is_revoked(member) then return false end
local refused = Settle.all(member, 3)
Uniques.save()
Waits.save()
Groups.save()
Positions.save(queue)
return refused

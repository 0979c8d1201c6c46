-- Settles jobs that a revoked member holds.
-- Keys: shard, queue. ARGV: queue, member, then settlements.
-- Gives: the ids that it did not hold, or nothing if it is not revoked.
local queue, member = ARGV[1], ARGV[2]
if not Leases.is_revoked(member) then return false end
local refused = Settle.all(member, 3)
Uniques.save()
Waits.save()
Groups.save()
Lines.save(queue)
return refused

-- Settles jobs that a member still holds after its lease was revoked.
-- ARGV: member, then settlements.
-- Gives: the ids that it did not hold, or nothing if its lease is not revoked.
local member = ARGV[1]
if not Leases.is_revoked(member) then return false end
local refused = Settle.all(member, 2)
Uniques.save()
Waits.save()
Groups.save()
Flow.save()
Positions.save()
return refused

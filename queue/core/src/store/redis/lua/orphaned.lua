-- Lists the jobs that a member still holds after its lease was revoked.
-- Keys: shard, queue. ARGV: member. Gives: ids.
return Leases.is_revoked(ARGV[1]) and Leases.held(ARGV[1] .. '\n') or {}

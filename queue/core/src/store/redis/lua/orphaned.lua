-- Lists the jobs that a member still holds after its lease was revoked.
-- ARGV: member. Gives: queues, each with ids.
return Leases.is_revoked(ARGV[1]) and Leases.held_by_queue(ARGV[1]) or {}

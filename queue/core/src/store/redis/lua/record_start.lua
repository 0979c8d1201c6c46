-- Records that a job which the member holds is about to start. Its settlement clears that record.
-- ARGV: member, id.
if not Leases.holds(ARGV[1], ARGV[2]) then return redis.error_reply('REVOKED hold') end
redis.call('SADD', Q.started, ARGV[2])

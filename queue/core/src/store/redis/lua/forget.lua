-- Removes a member, if its lease is revoked and it holds no job.
-- ARGV: member.
if Leases.is_revoked(ARGV[1]) and #Leases.held_by_queue(ARGV[1]) == 0 then
  for _, key in ipairs({ S.member_leases, S.member_statuses, S.reports }) do redis.call('HDEL', key, ARGV[1]) end
  redis.call('DEL', Base.key('sequences', ARGV[1]))
end

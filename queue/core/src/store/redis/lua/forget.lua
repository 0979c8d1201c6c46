-- Removes a revoked member. The caller has seen that it holds no job, and a revoked member can claim none.
-- Keys: shard, K.sequences. ARGV: member.
if Leases.is_revoked(ARGV[1]) then
  for _, key in ipairs({ S.leases, S.member_statuses, S.reports }) do redis.call('HDEL', key, ARGV[1]) end
  redis.call('DEL', K.sequences)
end

-- Begins an import into an empty shard, or finds how far an unfinished one has come.
-- ARGV: the file's digest; the revision of the cluster's state in which the caller found no orders.
-- Gives: how many batches the shard has, or nothing if they are of another file; and what keeps it from being empty.
local meta = redis.call('HMGET', S.meta, 'importing', 'imported', 'revision')
if meta[1] then return { meta[1] == ARGV[1] and meta[2], false } end

local CONTENTS = {
  { 'jobs', S.queues, S.staged_queues },
  { "plugins' state", S.state_keys },
  { 'pushed plugins', S.blobs },
  { 'follow-ups', S.messages, S.waits },
  { 'the keys of earlier jobs', S.unique_key_expiries, S.index, S.tombstones },
  { "tenants' limits or pauses", S.tenant_queues },
  { 'schedules', S.schedule_names },
}
for _, keys in ipairs(CONTENTS) do
  if redis.call('EXISTS', unpack(keys, 2)) > 0 then return { false, keys[1] } end
end
if (meta[3] or '0') ~= ARGV[2] then return { false, 'a state of the cluster that has just changed' } end

-- A node whose lease has expired may only be suspended, and must not claim jobs when it wakes.
for _, member in ipairs(redis.call('HKEYS', S.member_leases)) do
  redis.call('HSET', S.member_leases, member, 'revoked')
end
redis.call('HSET', S.meta, 'importing', ARGV[1], 'imported', 0)
return { 0, false }

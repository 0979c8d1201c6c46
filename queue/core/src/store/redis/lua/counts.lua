-- Counts a queue's jobs. Those in no other state are ready.
-- Keys: shard, queue. Gives: scheduled, ready, running, retrying, parked, succeeded, dead, cancelled.
local stored = redis.call('HMGET', Q.counts, 'total', 'succeeded', 'cancelled')
local counts = {
  redis.call('ZCARD', Q.scheduled),
  0,
  redis.call('HLEN', Q.claimed),
  redis.call('ZCARD', Q.retrying),
  redis.call('ZCARD', Q.parked),
  tonumber(stored[2] or 0),
  redis.call('ZCARD', Q.dead),
  tonumber(stored[3] or 0),
}
local ready = tonumber(stored[1] or 0)
for _, count in ipairs(counts) do ready = ready - count end
counts[2] = ready
return counts

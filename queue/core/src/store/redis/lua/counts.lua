-- Counts the jobs of some queues. Those in no other state are ready.
-- ARGV: queues. Gives: for each, scheduled, ready, running, retrying, parked, waiting, succeeded, dead, cancelled.
local all = {}
for n, queue in ipairs(ARGV) do
  local function size(kind)
    return redis.call('ZCARD', Base.key(kind, queue))
  end
  local stored = redis.call('HMGET', Base.key('counts', queue), 'total', 'succeeded', 'cancelled')
  local counts = {
    size('scheduled'),
    0,
    redis.call('HLEN', Base.key('claimed', queue)),
    size('retrying'),
    size('parked'),
    size('waiting'),
    tonumber(stored[2] or 0),
    size('dead') + size('halted'),
    tonumber(stored[3] or 0),
  }
  local ready = tonumber(stored[1] or 0)
  for _, count in ipairs(counts) do ready = ready - count end
  counts[2], all[n] = ready, counts
end
return all

-- Holds a partition's claims to its `rate`, over all nodes. Times here are in microseconds.
--
-- Each claimed job spends one period. The store keeps only the time until which periods have been spent.
local Rate = {}

-- Calls `claim` with how many of `count` jobs may start now. `claim` gives how many it took, and whether that was all
-- there was. This function gives the latter and, if the rate cut the claim short, how long to wait for more.
function Rate.within(partition, period, slack, count, claim)
  local field = 'pace\n' .. partition
  local spent_until = tonumber(redis.call('HGET', S.meta, field) or 0)
  -- Without the upper bound, a partition whose rate was raised would wait out a period of its old rate.
  spent_until = math.min(math.max(spent_until, Base.micros), Base.micros + slack + math.ceil(period))
  local allowed, taken, exhausted = math.floor((Base.micros + slack - spent_until) / period) + 1, 0, false
  if allowed > 0 then taken, exhausted = claim(math.min(count, allowed)) end
  spent_until = spent_until + math.ceil(taken * period)
  redis.call('HSET', S.meta, field, Base.digits(spent_until))
  return exhausted, taken >= allowed and math.max(spent_until - slack / 2 - Base.micros, 0)
end

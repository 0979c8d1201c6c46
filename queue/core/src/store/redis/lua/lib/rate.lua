-- Holds a partition's claims to its `rate`, over all nodes. Times here are in microseconds.
--
-- Each unit of a claimed job's cost spends one period. The store keeps the time until which periods have been spent,
-- and the cost of the last job.
local Rate = {}

-- Calls `claim` with how many units may be spent now. `claim` gives a table as `Claim.up_to` does. This function gives
-- that table and, if the rate cut the claim short, how long to wait for more.
function Rate.within(partition, period, claim)
  local field, slack = 'pace\n' .. partition, RATE_SLACK
  local spent_until, last_cost = string.match(redis.call('HGET', S.meta, field) or '0', '^(%d+) ?(%d*)$')
  last_cost = tonumber(last_cost) or 1
  -- Without the upper bound, a partition whose rate was raised would wait out its last start at the old rate.
  local furthest = Base.micros + slack + math.min(math.ceil(last_cost * period), LONGEST_MICROS)
  spent_until = math.min(math.max(tonumber(spent_until), Base.micros), furthest)
  local allowed = math.floor((Base.micros + slack - spent_until) / period) + 1
  local taken = claim(allowed)
  spent_until = spent_until + math.min(math.ceil(taken.units * period), LONGEST_MICROS)
  redis.call('HSET', S.meta, field, string.format('%d %d', spent_until, taken.last_cost or last_cost))
  return taken, taken.units >= allowed and math.max(spent_until - slack / 2 - Base.micros, 0)
end

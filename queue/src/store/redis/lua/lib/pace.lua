-- Spaces a partition's claims. It keeps one time: when the jobs claimed so far would all have had their turns.
-- All times are in microseconds.
local Pace = {}

-- Calls `claim` with how many of `count` jobs may start now; that gives how many did, and whether that
-- was all there was. Gives the latter, and how long to wait if the pace cut the claim short.
function Pace.within(partition, period, slack, count, claim)
  local field = 'pace\n' .. partition
  local booked = tonumber(redis.call('HGET', S.meta, field) or 0)
  -- The upper bound frees a partition whose rate was raised.
  booked = math.min(math.max(booked, Base.micros), Base.micros + slack + math.ceil(period))
  local allowed, taken, exhausted = math.floor((Base.micros + slack - booked) / period) + 1, 0, false
  if allowed > 0 then taken, exhausted = claim(math.min(count, allowed)) end
  booked = booked + math.ceil(taken * period)
  redis.call('HSET', S.meta, field, Base.digits(booked))
  return exhausted, taken >= allowed and math.max(booked - slack / 2 - Base.micros, 0)
end

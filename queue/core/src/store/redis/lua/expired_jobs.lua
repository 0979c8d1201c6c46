-- Finds the waiting jobs whose expiry has come or is near, in any queue.
-- Gives: now; and for each of the first such jobs its queue, '\n' and id, and then its expiry.
local last = Base.digits(Base.now + EXPIRY_HORIZON)
local count = math.min(redis.call('ZCOUNT', S.expiries, '-inf', Base.now), MAX_JOBS) + 1
return { Base.now, redis.call('ZRANGEBYSCORE', S.expiries, '-inf', last, 'WITHSCORES', 'LIMIT', 0, count) }

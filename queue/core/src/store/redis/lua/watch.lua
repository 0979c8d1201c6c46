-- Keeps jobs from retention, and asks for a notification at their ends.
-- ARGV: for how many milliseconds, then ids.
Base.delete_expired(S.watched)
local expires = Base.digits(Base.now + ARGV[1])
for i = 2, #ARGV do redis.call('ZADD', S.watched, 'GT', expires, ARGV[i]) end

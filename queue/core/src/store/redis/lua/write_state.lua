-- An operator's write to a plugin's state.
-- ARGV: the key, the value or ''. Gives: 1 if the key was there.
local existed = redis.call('EXISTS', Base.key('state', ARGV[1]))
State.write(ARGV[1], ARGV[2])
State.save()
return existed

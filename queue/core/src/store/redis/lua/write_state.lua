-- An operator's write to a plugin's state.
-- Keys: shard. ARGV: the key, the value or ''. Gives: 1 if the key was there.
local existed = redis.call('HEXISTS', S.state, ARGV[1])
State.write(ARGV[1], ARGV[2])
State.save()
return existed

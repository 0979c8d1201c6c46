-- Removes delivered messages from the outbox.
-- Keys: shard. ARGV: their address, and the number of the last one.
local prefix = ARGV[1] .. '\0'
redis.call('ZREMRANGEBYLEX', S.outbox, '[' .. prefix, '(' .. prefix .. string.format('%014x', ARGV[2] + 1))

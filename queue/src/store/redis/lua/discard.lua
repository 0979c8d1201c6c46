-- Drops delivered letters.
-- Keys: shard. ARGV: their address, the number of the last.
local prefix = ARGV[1] .. '\0'
redis.call('ZREMRANGEBYLEX', S.outbox, '[' .. prefix, '(' .. prefix .. string.format('%014x', ARGV[2] + 1))

-- Begins an export: see lib/unchanged.lua. Exports that overlap share one token.
-- ARGV: a new token. Gives: the token that counts, the shard's name, and the number of its last outbox message.
redis.call('HSETNX', S.meta, 'exporting', ARGV[1])
return redis.call('HMGET', S.meta, 'exporting', 'origin', 'posted')

-- Ends a script of an export if the shard has changed since the export began.
--
-- export_begin.lua leaves a random token in `S.meta`, and format.lua deletes it before any write. So all that an export
-- has read while its token was there is of one instant. ARGV[1] is that token.
if redis.call('HGET', S.meta, 'exporting') ~= ARGV[1] then return redis.error_reply('CHANGED shard') end

-- Removes delivered messages from the outbox.
-- ARGV: their address, and the number of the last one.
local prefix = ARGV[1] .. '\0'
local last = '(' .. prefix .. string.format('%014x', ARGV[2] + 1)
for _, entry in ipairs(redis.call('ZRANGEBYLEX', S.messages, '[' .. prefix, last)) do
  local hex = string.match(entry, '%z(%x+)j$')
  if hex then redis.call('UNLINK', Base.key('message', hex)) end
end
redis.call('ZREMRANGEBYLEX', S.messages, '[' .. prefix, last)

-- Removes delivered messages from the outbox.
-- ARGV: their address, and the number of the last one.
local prefix = ARGV[1] .. '\0'
local last = '(' .. prefix .. string.format('%014x', ARGV[2] + 1)
for _, entry in ipairs(redis.call('ZRANGEBYLEX', S.messages, '[' .. prefix, last)) do
  if string.sub(entry, #prefix + 15) == 'j' then
    redis.call('UNLINK', Base.key('message', string.sub(entry, #prefix + 1, #prefix + 14)))
  end
end
redis.call('ZREMRANGEBYLEX', S.messages, '[' .. prefix, last)

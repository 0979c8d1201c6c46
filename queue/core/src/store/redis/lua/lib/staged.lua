-- Ends the script if its queue, or any queue for a script that has none, has staged follow-ups (see effects.lua). The
-- caller then runs unstage.lua until there are none, and sends its request again. So no request sees only some of them.
if Base.queue == '' then
  local queue = redis.call('SRANDMEMBER', S.staged_queues)
  if queue then return redis.error_reply('STAGED ' .. queue .. '.') end
elseif redis.call('EXISTS', Q.staged) == 1 then
  return redis.error_reply('STAGED ' .. Base.queue .. '.')
end

-- Lists the addresses for which messages are waiting.
-- Gives: addresses.
local addresses, from = {}, '-'
while true do
  local entry = redis.call('ZRANGEBYLEX', S.messages, from, '+', 'LIMIT', 0, 1)[1]
  if not entry then return addresses end
  addresses[#addresses + 1] = string.match(entry, '^%Z*')
  from = '[' .. addresses[#addresses] .. '\1'
end

-- Messages for other queues. An entry of `S.messages` is the address, '\0', the number in hex, and the message. A long
-- message, such as a list of jobs, has only the letter 'j' there, and is whole in `message:NUMBER`.
local Outbox = {}

function Outbox.store(address, hex, message)
  if #message > 512 or Base.starts(message, 'j') then
    redis.call('SET', Base.key('message', hex), message)
    message = 'j'
  end
  redis.call('ZADD', S.messages, 0, address .. '\0' .. hex .. message)
end

do
  local number

  function Outbox.post(address, message)
    if not number then
      -- Numbers follow the clock, so that they still rise after a failover has lost the latest messages.
      number = math.max(tonumber(redis.call('HGET', S.meta, 'posted') or 0), Base.micros)
      Base.notify('o')
    end
    number = number + 1
    redis.call('HSET', S.meta, 'posted', Base.digits(number))
    Outbox.store(address, string.format('%014x', number), message)
  end
end

-- Messages for other queues. An entry of `S.outbox` is the address, '\0', the number in hex, and the message.
local Outbox = {}

do
  local number

  function Outbox.post(address, message)
    if not number then
      redis.call('HSETNX', S.meta, 'origin', Base.digits(Base.micros))
      -- Numbers follow the clock, so that they still rise after a failover has lost the latest messages.
      number = math.max(tonumber(redis.call('HGET', S.meta, 'posted') or 0), Base.micros)
      Base.notify('o')
    end
    number = number + 1
    redis.call('HSET', S.meta, 'posted', Base.digits(number))
    redis.call('ZADD', S.outbox, 0, address .. '\0' .. string.format('%014x', number) .. message)
  end
end

-- Letters for other queues. An entry of `S.outbox` is its address, '\0', its number in hex, and the letter.
local Outbox = {}

do
  local number

  function Outbox.post(address, letter)
    if not number then
      redis.call('HSETNX', S.meta, 'origin', Base.digits(Base.micros))
      -- From the clock, so that numbers rise even after a failover that lost the latest.
      number = math.max(tonumber(redis.call('HGET', S.meta, 'posted') or 0), Base.micros)
      Base.signal('o')
    end
    number = number + 1
    redis.call('HSET', S.meta, 'posted', Base.digits(number))
    redis.call('ZADD', S.outbox, 0, address .. '\0' .. string.format('%014x', number) .. letter)
  end
end

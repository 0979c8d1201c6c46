-- What every script starts with. Before it, scripts.rs defines the limits and three tables of key names: `S` has the
-- shard's keys, `Q` has one queue's, and `K` has the script's own key, if it has one.
--
-- These scripts are the second copy of the rules in store/machine/. The differential test holds them to the first.
local Base = {}

local clock = redis.call('TIME')
Base.micros = clock[1] * 1000000 + clock[2]
Base.now = math.floor(Base.micros / 1000)

-- Calls a command with many values, in chunks that fit Lua's stack. If the replies are lists, it joins them.
function Base.each(command, key, values)
  if #values <= 2000 then
    return #values > 0 and redis.call(command, key, unpack(values)) or {}
  end
  local all = {}
  for first = 1, #values, 2000 do
    local reply = redis.call(command, key, unpack(values, first, math.min(first + 1999, #values)))
    if type(reply) == 'table' then
      for i = 1, #reply do all[#all + 1] = reply[i] end
    end
  end
  return all
end

-- Writes a whole number in full. Lua itself would write a large one with an exponent.
function Base.digits(number)
  return string.format('%d', number)
end

-- Gives a function that reads ARGV from `first` on. Each call gives the next argument and its index, and then
-- passes over `skip` further arguments.
function Base.reader(first)
  return function(skip)
    local at = first
    first = first + 1 + (skip or 0)
    return ARGV[at], at
  end
end

function Base.starts(text, prefix)
  return text and string.sub(text, 1, #prefix) == prefix
end

-- Publishes a notification. It is only a hint, so an ACL that forbids the channel must not fail the script halfway.
function Base.notify(text)
  redis.pcall('PUBLISH', S.meta, text)
end

-- Marks an empty shard with this format. Gives an error reply if it has a newer one.
function Base.refuse_newer()
  local format = redis.call('HGET', S.meta, 'format')
  if not format then
    redis.call('HSET', S.meta, 'format', FORMAT)
  elseif tonumber(format) ~= FORMAT then
    return redis.error_reply('NEWER ' .. format)
  end
end

-- Gives 1 if anybody is following events.
function Base.listening()
  return tonumber(redis.call('HGET', S.meta, 'listening') or 0) > Base.now and 1 or 0
end

-- What every script starts with. `S` names the shard's keys, `Q` one queue's, `K` the script's own.
local Base = {}

local clock = redis.call('TIME')
Base.micros = clock[1] * 1000000 + clock[2]
Base.now = math.floor(Base.micros / 1000)

-- Calls a variadic command in chunks that fit Lua's stack. Joins the replies if they are lists.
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

-- Lua would print a large number in exponent form.
function Base.digits(number)
  return string.format('%d', number)
end

-- Gives a function that reads the next argument, from ARGV[first] on, and passes over `skip` more.
-- It also gives where that argument stood.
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

-- A signal is only a hint, so an ACL that forbids the channel must not fail the script halfway.
function Base.signal(text)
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

function Base.listening()
  return tonumber(redis.call('HGET', S.meta, 'listening') or 0) > Base.now and 1 or 0
end

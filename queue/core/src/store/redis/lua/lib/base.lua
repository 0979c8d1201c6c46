-- What every script starts with. Before it, scripts.rs defines the format, the limits, and whether the script writes.
--
-- These scripts are the second copy of the rules in store/machine/. The differential test holds them to the first.
local Base = { prefix = string.sub(KEYS[1], 1, -#'meta' - 1) }

-- The queue that the script concerns, or ''.
Base.queue = string.sub(KEYS[2], #Base.prefix + #'queue:' + 1)

-- The key of one queue, page, job or the like.
function Base.key(kind, name)
  return Base.prefix .. kind .. ':' .. name
end

-- `S.KIND` is the shard's key of that kind, and `Q.KIND` is the queue's.
local S = setmetatable({}, { __index = function(_, kind) return Base.prefix .. kind end })
local Q = setmetatable({}, { __index = function(_, kind) return Base.key(kind, Base.queue) end })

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

-- A name for a new shard, which no other shard has.
function Base.new_origin()
  return string.sub(redis.sha1hex(Base.prefix .. Base.digits(Base.micros)), 1, 16)
end

-- Gives a function that reads ARGV from `first` on. Each call gives the next argument and its index.
function Base.reader(first)
  return function()
    first = first + 1
    return ARGV[first - 1], first - 1
  end
end

function Base.starts(text, prefix)
  return text and string.sub(text, 1, #prefix) == prefix
end

-- Publishes a notification. It is only a hint, so an ACL that forbids the channel must not fail the script halfway.
function Base.notify(text)
  redis.pcall('PUBLISH', S.meta, text)
end

-- Deletes some of the members of a sorted set whose scores are times that have passed. Says whether there may be more.
function Base.delete_expired(key)
  local count = math.min(redis.call('ZCOUNT', key, '-inf', Base.now), MAX_JOBS)
  if count > 0 then redis.call('ZREMRANGEBYRANK', key, 0, count - 1) end
  return count == MAX_JOBS
end

-- Gives 1 if anybody is following events.
function Base.listening()
  return tonumber(redis.call('HGET', S.meta, 'listening') or 0) > Base.now and 1 or 0
end

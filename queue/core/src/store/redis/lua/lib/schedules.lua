-- The schedules that are made at run time.
--
--   schedule:NAME     its version, ' ', its next run in 12 digits of hex or '', '\n' and its document
--   S.schedule_names  all names in order
--   S.due_schedules   the next run and then the name of each that has one, in order
local Schedules = {}

-- Replaces a schedule if it has the version `read`, which is '' for none. A `new` value of '' deletes it. Says whether
-- it did.
function Schedules.swap(name, read, new)
  local key = Base.key('schedule', name)
  local version, due = string.match(redis.call('GETRANGE', key, 0, 40), '^(%S*) ?(%x*)')
  if version ~= read then return false end
  if due ~= '' then redis.call('ZREM', S.due_schedules, due .. name) end
  if new == '' then
    redis.call('UNLINK', key)
    redis.call('ZREM', S.schedule_names, name)
    return true
  end
  due = string.match(new, '^%S* (%x*)')
  redis.call('SET', key, new)
  redis.call('ZADD', S.schedule_names, 0, name)
  if due ~= '' then redis.call('ZADD', S.due_schedules, 0, due .. name) end
  return true
end

-- Reads schedules until the reply is full. Each of `entries` has a name from `name_at` on. Gives each name and value.
function Schedules.read(entries, name_at)
  local found, bytes = {}, 0
  for n, entry in ipairs(entries) do
    local name = string.sub(entry, name_at)
    local value = redis.call('GET', Base.key('schedule', name)) or ''
    found[n], bytes = { name, value }, bytes + #value - (string.find(value, '\n', 1, true) or 0)
    if bytes >= MAX_BYTES then break end
  end
  return found
end

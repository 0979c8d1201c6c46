-- Keeps a hash's fields in memory during a script, so that code written job by job needs only a few commands.
local Hash = {}
Hash.__index = Hash

function Hash.new(key)
  return setmetatable({ key = key, known = {}, changed = {} }, Hash)
end

-- Whether the hash was empty when it was last saved. Most hashes of most queues are, and then need no look-ups.
function Hash:unused()
  if self.empty == nil then self.empty = redis.call('EXISTS', self.key) == 0 end
  return self.empty
end

-- Whether it may have a field, stored or set by this script.
function Hash:in_use()
  return not self:unused() or next(self.changed) ~= nil
end

-- Loads, in one command, those of `fields` that are not in memory yet.
function Hash:fetch(fields)
  if #fields == 0 or self:unused() then return end
  local known, missing, count = self.known, {}, 0
  for i = 1, #fields do
    if known[fields[i]] == nil then count, missing[count + 1] = count + 1, fields[i] end
  end
  if count == 0 then return end
  local values = Base.each('HMGET', self.key, missing)
  for i = 1, count do known[missing[i]] = values[i] end
end

function Hash:get(field)
  local value = self.known[field]
  if value == nil and not self:unused() then
    value = redis.call('HGET', self.key, field)
    self.known[field] = value
  end
  return value
end

-- `false` deletes.
function Hash:set(field, value)
  self.known[field] = value
  self.changed[field] = true
end

function Hash:number(field)
  return tonumber(self:get(field) or 0)
end

-- Adds to a counter. One that reaches zero is deleted.
function Hash:add(field, amount)
  local sum = self:number(field) + amount
  self:set(field, sum ~= 0 and Base.digits(sum))
  return sum
end

function Hash:save()
  if not next(self.changed) then return end
  local known, written, deleted, writes, deletions = self.known, {}, {}, 0, 0
  for field in pairs(self.changed) do
    local value = known[field]
    if value then
      writes = writes + 2
      written[writes - 1] = field
      written[writes] = value
    else
      deletions = deletions + 1
      deleted[deletions] = field
    end
  end
  Base.each('HSET', self.key, written)
  Base.each('HDEL', self.key, deleted)
  self.changed, self.empty = {}, nil
end

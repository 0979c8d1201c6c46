-- Deletes the oldest succeeded and cancelled jobs, except those that somebody waits for. Deletes expired unique keys.
-- Keys: shard, queue. ARGV: how many to keep, and for how many milliseconds.
-- Gives: 1 if there may be more to delete, and how many jobs it deleted.
local counts = Positions.counts
local excess = counts:number('succeeded') + counts:number('cancelled') - tonumber(ARGV[1])
local oldest = Base.now - tonumber(ARGV[2])
redis.call('ZREMRANGEBYSCORE', S.watches, '-inf', Base.now)
local watching = redis.call('EXISTS', S.watches) == 1

local deleted, kept, steps = {}, {}, 0
while steps < MAX_JOBS do
  local entry = redis.call('LINDEX', Q.done, 0)
  if not entry then break end
  local code, time = Ends.read(entry)
  if excess <= 0 and time > oldest then break end
  redis.call('LPOP', Q.done)
  local ids, left, before = {}, {}, #deleted
  for id in string.gmatch(string.sub(entry, 10), '[^\n]+') do ids[#ids + 1] = id end
  Ends.skips:fetch(ids)
  local watched = watching and Base.each('ZMSCORE', S.watches, ids) or {}
  for n, id in ipairs(ids) do
    if Ends.skips:get(id) then
      Ends.skips:add(id, -1)
    elseif excess <= 0 and time > oldest then
      left[#left + 1] = id
    else
      -- A watched job counts as deleted, so that no newer job is deleted in its place.
      excess = excess - 1
      if watched[n] then left[#left + 1] = id else deleted[#deleted + 1] = id end
    end
  end
  steps = steps + #ids - #left
  counts:add(Ends.counters[code], before - #deleted)
  if #left > 0 then kept[#kept + 1] = string.sub(entry, 1, 9) .. table.concat(left, '\n') end
end
for i = #kept, 1, -1 do redis.call('LPUSH', Q.done, kept[i]) end

Ends.delete(deleted)
local more_keys = Uniques.delete_expired()
Uniques.save()
Ends.skips:save()
counts:save()
return { (steps >= MAX_JOBS or more_keys) and 1 or 0, #deleted }

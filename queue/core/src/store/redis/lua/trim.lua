-- Deletes the oldest ended jobs, except those that somebody waits for, and some of what has expired in the shard.
-- ARGV: how many succeeded and cancelled jobs to keep, for how many milliseconds, and for how many after their ends
--       their chosen ids are remembered. Then the same three for dead jobs, if those are deleted too.
-- Gives: 1 if there may be more to delete, and how many jobs it deleted.
local counts, watching = Positions.counts, redis.call('EXISTS', S.watched) == 1
local deleted, remembered_until, steps = {}, {}, 0

local function are_watched(ids)
  local watched = watching and Base.each('ZMSCORE', S.watched, ids) or {}
  for n, expires in ipairs(watched) do watched[n] = expires and tonumber(expires) > Base.now end
  return watched
end

local function delete(id, time)
  deleted[#deleted + 1] = id
  remembered_until[#deleted] = time
end

local function trim_finished(keep, age, id_memory)
  local excess, oldest, kept = counts:number('succeeded') + counts:number('cancelled') - keep, Base.now - age, {}
  while steps < MAX_JOBS do
    local entry = redis.call('LINDEX', Q.done, 0)
    if not entry then break end
    local code, time = Ends.read(entry)
    if excess <= 0 and time > oldest then break end
    redis.call('LPOP', Q.done)
    local ids, left, before = {}, {}, #deleted
    for id in string.gmatch(string.sub(entry, 10), '[^\n]+') do ids[#ids + 1] = id end
    Ends.skips:fetch(ids)
    local watched = are_watched(ids)
    for n, id in ipairs(ids) do
      if Ends.skips:get(id) then
        Ends.skips:add(id, -1)
      elseif excess <= 0 and time > oldest then
        left[#left + 1] = id
      else
        -- A watched job counts as deleted, so that no newer job is deleted in its place.
        excess = excess - 1
        if watched[n] then left[#left + 1] = id else delete(id, time + id_memory) end
      end
    end
    steps = steps + #ids - #left
    counts:add(Ends.counters[code], before - #deleted)
    if #left > 0 then kept[#kept + 1] = string.sub(entry, 1, 9) .. table.concat(left, '\n') end
  end
  for i = #kept, 1, -1 do redis.call('LPUSH', Q.done, kept[i]) end
end

local function trim_dead(keep, age, id_memory)
  local too_old = redis.call('ZLEXCOUNT', Q.dead, '-', string.format('(%012x', math.max(Base.now - age + 1, 0)))
  local left, kept = math.max(redis.call('ZCARD', Q.dead) - keep, too_old), 0
  while left > 0 and steps < MAX_JOBS do
    local entries, ids = redis.call('ZRANGE', Q.dead, kept, kept + math.min(left, MAX_JOBS - steps) - 1), {}
    for n, entry in ipairs(entries) do ids[n] = Positions.id_of(entry) end
    Positions.by_id:fetch(ids)
    local watched = are_watched(ids)
    for n, id in ipairs(ids) do
      if watched[n] then
        kept = kept + 1
      else
        Positions.remove(id)
        delete(id, tonumber(string.sub(entries[n], 1, 12), 16) + id_memory)
        steps = steps + 1
      end
    end
    left = left - #entries
  end
end

-- `S.retired` has the remembered ids, many to an entry, by when the last of them may be forgotten.
local function forget_retired_ids()
  local count = 0
  while count < MAX_JOBS do
    local entry, ids, expired = redis.call('ZRANGEBYSCORE', S.retired, '-inf', Base.now, 'LIMIT', 0, 1)[1], {}, {}
    if not entry then return false end
    for id in string.gmatch(entry, '[^\n]+') do ids[#ids + 1] = id end
    for n, indexed in ipairs(Base.each('HMGET', S.index, ids)) do
      local time = tonumber(string.match(indexed or '', '^r(%d+)'))
      if time and time <= Base.now then expired[#expired + 1] = ids[n] end
    end
    Base.each('HDEL', S.index, expired)
    redis.call('ZREMRANGEBYRANK', S.retired, 0, 0)
    count = count + #ids
  end
  return true
end

-- A reservation counts only while its job is running, so settlements need not delete it.
local function delete_lapsed_reservations()
  local fields = redis.call('HRANDFIELD', S.reservations, MAX_JOBS, 'WITHVALUES')
  for i = 1, #fields, 2 do
    local id = string.match(fields[i + 1], '[^\n]*$')
    if not Records.claimed_at(id) then redis.call('HDEL', S.reservations, fields[i]) end
  end
end

trim_finished(tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]))
if ARGV[4] then trim_dead(tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])) end
Ends.delete(deleted, remembered_until)
Ends.skips:save()
Positions.by_id:save()
counts:save()
if #deleted > 0 then Positions.forget_if_empty() end
delete_lapsed_reservations()
local more = { Uniques.delete_expired(), forget_retired_ids(), Base.delete_expired(S.watched),
  Base.delete_expired(S.tombstones), Tenants.delete_expired() }
return { (steps >= MAX_JOBS or more[1] or more[2] or more[3] or more[4] or more[5]) and 1 or 0, #deleted }

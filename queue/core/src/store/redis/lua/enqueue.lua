-- Stores jobs of one queue, once however often the request is sent.
-- Keys: shard, queue, K.request.
-- ARGV: queue; when the request expires; its memo; when its tombstones expire, or ''; the member that fences it, or '';
--       the ids whose tombstones to delete, one a line; then the jobs, as lib/insert.lua reads them.
-- Gives: now; the first sending's memo, and then a line for each duplicate; whether anybody is following events.
local queue, expires, memo, tombstones_expire, fence, forget = unpack(ARGV, 1, 6)
local FIRST = 7
local count = (#ARGV - FIRST + 1) / 3
local newer = Base.refuse_newer()
if newer then return newer end
if Base.now >= tonumber(expires) then return redis.error_reply('STALE request') end
if fence ~= '' and not Leases.is_live(fence) then return redis.error_reply('REVOKED lease') end

-- Gives each job a fresh tombstone. Says for each whether it had one before.
local function set_tombstones()
  local forgotten, ids, tombstones = {}, {}, {}
  for id in string.gmatch(forget, '[^\n]+') do forgotten[#forgotten + 1] = id end
  Base.each('ZREM', Q.tombstones, forgotten)
  redis.call('ZREMRANGEBYSCORE', Q.tombstones, '-inf', Base.now)
  for n = 1, count do
    ids[n] = ARGV[FIRST + 3 * n - 3]
    tombstones[2 * n - 1], tombstones[2 * n] = tombstones_expire, ids[n]
  end
  local before = Base.each('ZMSCORE', Q.tombstones, ids)
  Base.each('ZADD', Q.tombstones, tombstones)
  return before
end

local function store()
  -- A scheduled job that is already due must join its group before these do.
  Due.promote()
  local duplicates = Insert.store(queue, FIRST, count, '', tombstones_expire ~= '' and set_tombstones() or {})
  Uniques.save()
  Groups.save()
  Positions.save(queue)
  return memo .. '\n' .. table.concat(duplicates, '\n')
end

-- A resend writes its key again. The WAIT that follows covers only this connection's writes, and so by way of this
-- one it covers the first sending too.
local answer = redis.call('GET', K.request) or store()
redis.call('SET', K.request, answer, 'PXAT', expires)
return { Base.now, answer, Base.listening() }

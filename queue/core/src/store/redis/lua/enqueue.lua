-- Stores jobs of one queue, once however often the request is sent.
-- ARGV: the request's id; when it expires; its memo; when its tombstones expire, or ''; the member that fences it, or
--       ''; the names of the tombstones to delete, one a line; those of its jobs' tombstones, one a line; then the
--       jobs, as lib/insert.lua reads them.
-- Gives: now; the first sending's memo, and then a line for each duplicate; whether anybody is following events.
local request, expires, memo, tombstones_expire, fence, forget, names = unpack(ARGV, 1, 7)
local FIRST = 8
if Base.now >= tonumber(expires) then return redis.error_reply('STALE request') end
if fence ~= '' and not Leases.is_live(fence) then return redis.error_reply('REVOKED lease') end

-- Gives each job a fresh tombstone. Says for each whether it had one before.
local function set_tombstones()
  local function members(lines)
    local list = {}
    for name in string.gmatch(lines, '[^\n]+') do list[#list + 1] = Base.queue .. '\n' .. name end
    return list
  end
  Base.each('ZREM', S.tombstones, members(forget))
  Base.delete_expired(S.tombstones)
  local own, fresh = members(names), {}
  local before = Base.each('ZMSCORE', S.tombstones, own)
  for n, member in ipairs(own) do
    fresh[2 * n - 1], fresh[2 * n] = tombstones_expire, member
    before[n] = before[n] and tonumber(before[n]) > Base.now
  end
  Base.each('ZADD', S.tombstones, fresh)
  return before
end

local function store()
  -- A scheduled job that is already due must join its group before these do.
  Due.promote()
  local has_tombstone = tombstones_expire ~= '' and set_tombstones() or {}
  local duplicates = Insert.store(ARGV, FIRST, (#ARGV - FIRST + 1) / 3, '', has_tombstone)
  Uniques.save()
  Groups.save()
  Flow.save()
  Positions.save()
  return memo .. '\n' .. table.concat(duplicates, '\n')
end

-- A resend writes its key again. The WAIT that follows covers only this connection's writes, and so by way of this
-- one it covers the first sending too.
local key = Base.key('request', request)
local answer = redis.call('GET', key) or store()
redis.call('SET', key, answer, 'PXAT', expires)
return { Base.now, answer, Base.listening() }

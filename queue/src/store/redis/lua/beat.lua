-- A member's heartbeat, with its revocations and its change to the board.
-- Keys: shard.
-- ARGV: member, 'take' or 'renew' or 'give up', the lease in milliseconds, stance, report or '',
--       the board's revision or '', board, term, leader, then members to revoke, each with its lease's end.
-- Gives: the view.
local member, action, lease, stance, report, revision, board, term, leader = unpack(ARGV, 1, 9)
local newer = Base.refuse_newer()
if newer then return newer end

local expires = Base.digits(Base.now + lease)
if action == 'take' then redis.call('HSETNX', S.leases, member, expires) end
if not Leases.stands(member) then return Board.view() end

local changed = action == 'give up' or redis.call('HGET', S.stances, member) ~= stance
redis.call('HSET', S.leases, member, action == 'give up' and 'revoked' or expires)
redis.call('HSET', S.stances, member, stance)
if report ~= '' then redis.call('HSET', S.reports, member, report) end
for i = 10, #ARGV, 2 do
  if redis.call('HGET', S.leases, ARGV[i]) == ARGV[i + 1] then
    redis.call('HSET', S.leases, ARGV[i], 'revoked')
    changed = true
  end
end
if revision ~= '' and Board.swap(revision, board, term, leader) then changed = true end

if changed then Base.signal('c') end
if action ~= 'give up' and redis.call('HGET', S.meta, 'leader') == member then Base.signal('l' .. member) end
return Board.view()

-- The board, which Lua never parses, and the leader's fence that stands beside it.
local Board = {}

-- Replaces the board if it is still at `revision`.
function Board.swap(revision, board, term, leader)
  if (redis.call('HGET', S.meta, 'revision') or '0') ~= revision then return false end
  redis.call('HSET', S.meta, 'revision', Base.digits(revision + 1), 'board', board, 'term', term, 'leader', leader)
  return true
end

-- Whether no later leader has written here. A shard without the board learns of a term this way.
function Board.admits(term, member)
  local fence = redis.call('HMGET', S.meta, 'term', 'leader')
  if tonumber(term) > tonumber(fence[1] or 0) then
    redis.call('HSET', S.meta, 'term', term, 'leader', member)
    return true
  end
  return term == fence[1] and member == fence[2]
end

-- Gives: now, leases, stances, revision, board, listening.
function Board.view()
  local meta = redis.call('HMGET', S.meta, 'revision', 'board')
  local leases, stances = redis.call('HGETALL', S.leases), redis.call('HGETALL', S.stances)
  return { Base.now, leases, stances, meta[1] or 0, meta[2], Base.listening() }
end

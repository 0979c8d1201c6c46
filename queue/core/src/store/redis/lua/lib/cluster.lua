-- The cluster's state, which Lua never parses, and the leader's fence: the term and the leader, stored beside it.
local Cluster = {}

-- Replaces the state if it is still at `revision`.
function Cluster.swap(revision, state, term, leader)
  if (redis.call('HGET', S.meta, 'revision') or '0') ~= revision then return false end
  redis.call('HSET', S.meta, 'revision', Base.digits(revision + 1), 'board', state, 'term', term, 'leader', leader)
  return true
end

-- Whether this is the latest leader that the shard has heard of. Only the main shard has the cluster's state, so any
-- other learns of a new leader here.
function Cluster.passes_fence(term, member)
  local fence = redis.call('HMGET', S.meta, 'term', 'leader')
  if tonumber(term) > tonumber(fence[1] or 0) then
    redis.call('HSET', S.meta, 'term', term, 'leader', member)
    return true
  end
  return term == fence[1] and member == fence[2]
end

-- Gives: now, leases, members' statuses, revision, the cluster's state, whether anybody is following events.
function Cluster.snapshot()
  local meta = redis.call('HMGET', S.meta, 'revision', 'board')
  local leases, member_statuses = redis.call('HGETALL', S.member_leases), redis.call('HGETALL', S.member_statuses)
  return { Base.now, leases, member_statuses, meta[1] or 0, meta[2], Base.listening() }
end

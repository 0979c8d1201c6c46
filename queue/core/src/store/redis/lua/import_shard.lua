-- Stores a batch of an export that belongs to no one queue.
-- ARGV: the file's digest; the number of batches before this one; its kind, which names a function below; its items.
local each, Kinds = Progress.each_item, {}

function Kinds.cluster()
  Cluster.swap(redis.call('HGET', S.meta, 'revision') or '0', ARGV[4], ARGV[5], '')
end

-- Fields of `S.meta`: the shard's name, the outbox's counter, or the last messages delivered.
function Kinds.meta()
  each(2, function(field, value) redis.call('HSET', S.meta, field, value) end)
end

function Kinds.messages()
  each(3, Outbox.store)
end

function Kinds.waits()
  each(2, function(key, wait) redis.call('HSET', S.waits, key, wait) end)
end

function Kinds.state()
  each(2, function(key, value)
    redis.call('SET', Base.key('state', key), value)
    redis.call('ZADD', S.state_keys, 0, key)
  end)
end

function Kinds.chunks()
  each(4, function(blob, number, written_at, bytes)
    redis.call('HSET', S.blobs, blob, written_at)
    redis.call('HSET', Base.key('blob', blob), number, bytes)
  end)
end

function Kinds.unique_keys()
  each(4, function(queue, slot, expires, value)
    redis.call('HSET', Base.key('uniques', queue), slot, value)
    redis.call('ZADD', S.unique_key_expiries, expires, queue .. '\n' .. slot)
  end)
end

function Kinds.retired_ids()
  local ids, latest = {}, 0
  each(3, function(id, task, expires)
    redis.call('HSET', S.index, id, 'r' .. expires .. '\n' .. task)
    ids[#ids + 1], latest = id, math.max(latest, tonumber(expires))
  end)
  redis.call('ZADD', S.retired, 'GT', Base.digits(latest), table.concat(ids, '\n'))
end

function Kinds.tombstones()
  each(3, function(queue, name, expires) redis.call('ZADD', S.tombstones, expires, queue .. '\n' .. name) end)
end

function Kinds.steps()
  each(3, Steps.set)
end

function Kinds.schedules()
  each(3, Schedules.swap)
end

-- amend.lua has cancelled the jobs already, so the batch only has to be counted.
function Kinds.cancellations() end

Kinds[ARGV[3]]()
Progress.count_batch()

-- Gives the shard's name. It counts as a write, so that an empty shard gets one.
return redis.call('HGET', S.meta, 'origin')

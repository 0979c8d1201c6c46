-- Ends a script of an import unless the shard has exactly the batches before this one.
-- ARGV[1] is the file's digest, and ARGV[2] is the number of those batches.
local Progress = {}

do
  local meta = redis.call('HMGET', S.meta, 'importing', 'imported')
  if meta[1] ~= ARGV[1] or meta[2] ~= ARGV[2] then return redis.error_reply('OUTOFSTEP import') end
end

-- Calls `store` with the arguments of each item of the batch, which has `width` for each from ARGV[4] on.
function Progress.each_item(width, store)
  for first = 4, #ARGV, width do store(unpack(ARGV, first, first + width - 1)) end
end

function Progress.count_batch()
  redis.call('HINCRBY', S.meta, 'imported', 1)
end

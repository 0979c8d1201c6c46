-- Reads jobs until the reply is full.
-- Keys: shard, queue. ARGV: queue, then ids.
-- Gives: for each job its record, status, holder, position and whether it is in its group; or nothing if the queue has
--        no such job.
local prefix, jobs, size = ARGV[1] .. '\n', {}, 0
for i = 2, #ARGV do
  local id = ARGV[i]
  local record = redis.call('HGET', S.jobs, id)
  jobs[i - 1] = false
  if Base.starts(record, prefix) then
    local status = redis.call('HGET', S.status, id)
    local holder, position = redis.call('HGET', Q.claimed, id), redis.call('HGET', Q.positions, id)
    jobs[i - 1] = { record, status, holder, position, redis.call('HEXISTS', Q.links, id) }
    size = size + #record + #(status or '')
    if size >= MAX_BYTES then break end
  end
end
return jobs

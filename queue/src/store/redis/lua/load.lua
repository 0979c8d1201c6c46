-- Reads jobs until the reply is full.
-- Keys: shard, queue. ARGV: queue, then ids.
-- Gives: for each job its record, status, hold and seat, or nothing if the queue has no such job.
local prefix, jobs, size = ARGV[1] .. '\n', {}, 0
for i = 2, #ARGV do
  local id = ARGV[i]
  local record = redis.call('HGET', S.jobs, id)
  jobs[i - 1] = false
  if Base.starts(record, prefix) then
    local status = redis.call('HGET', S.status, id)
    jobs[i - 1] = { record, status, redis.call('HGET', Q.held, id), redis.call('HGET', Q.seats, id) }
    size = size + #record + #(status or '')
    if size >= BATCH_BYTES then break end
  end
end
return jobs

-- Reads jobs until the reply is full.
-- ARGV: ids.
-- Gives: for each job its record, status, holder, position, whether it is in its group, and whether its start is
--        recorded; or nothing if the queue has no such job.
local jobs, size = {}, 0
for n, is_known in ipairs(Base.each('HMGET', S.index, ARGV)) do
  local id, page, index = ARGV[n], nil, nil
  if is_known then page, index = Records.find_in_queue(id) end
  jobs[n] = false
  if page then
    local record, status = redis.call('LINDEX', Base.key('page', page), index) or '', Records.status(id, page)
    local holder, position = redis.call('HGET', Q.claimed, id), redis.call('HGET', Q.positions, id)
    local has_started = holder and redis.call('SISMEMBER', Q.started, id) or 0
    jobs[n] = { record, status, holder, position, redis.call('HEXISTS', Q.links, id), has_started }
    size = size + #record + #(status or '')
    if size >= MAX_BYTES then break end
  end
end
return jobs

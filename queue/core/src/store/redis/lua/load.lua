-- Reads jobs until the reply is full.
-- ARGV: ids.
-- Gives: for each job its record, status, holder, position, whether it is in its group, whether its start is
--        recorded, and its entries in `S.index`, `Q.expiring` and `Q.debounces`; or nothing if the queue has
--        no such job.
local jobs, size, flows = {}, 0, {}
for kind, key in ipairs({ Q.expiring, Q.debounces }) do
  flows[kind] = redis.call('EXISTS', key) == 1 and Base.each('HMGET', key, ARGV) or {}
end
for n, entry in ipairs(Base.each('HMGET', S.index, ARGV)) do
  local id, page, index = ARGV[n], nil, nil
  if entry then page, index = Records.find_in_queue(id) end
  jobs[n] = false
  if page then
    local record, status = redis.call('LINDEX', Base.key('page', page), index) or '', Records.status(id, page)
    local holder, position = redis.call('HGET', Q.claimed, id), redis.call('HGET', Q.positions, id)
    local has_started = holder and redis.call('SISMEMBER', Q.started, id) or 0
    local flow = { entry, flows[1][n] or false, flows[2][n] or false }
    jobs[n] = { record, status, holder, position, redis.call('HEXISTS', Q.links, id), has_started, flow }
    size = size + #record + #(status or '')
    if size >= MAX_BYTES then break end
  end
end
return jobs

-- Stores jobs of one queue, once however often the request is sent.
-- Keys: shard, queue, K.request.
-- ARGV: queue, when the request expires, then for each job: id, record, and either '' or
--       its lane, its due time (or nothing), '\n', its group.
-- Gives: now, the positions of known ids, whether anyone follows events.
local queue, expires = ARGV[1], ARGV[2]
local newer = Base.refuse_newer()
if newer then return newer end
if Base.now >= tonumber(expires) then return redis.error_reply('STALE request') end

local function store()
  local ids, groups = {}, {}
  for i = 3, #ARGV, 3 do
    ids[#ids + 1] = ARGV[i]
    groups[#groups + 1] = ARGV[i + 2] ~= '' and string.match(ARGV[i + 2], '\n(.+)') or nil
  end
  Due.promote()
  Groups.fetch(groups)
  local existing, seen, known, records, largest = Base.each('HMGET', S.jobs, ids), {}, {}, {}, 0
  for n, id in ipairs(ids) do
    if existing[n] or seen[id] then
      known[#known + 1] = n - 1
    else
      local record, seat, count = ARGV[3 * n + 1], ARGV[3 * n + 2], #records
      seen[id], records[count + 1], records[count + 2] = true, id, record
      if #record > largest then largest = #record end
      if seat == '' then
        Lines.push(id, Lines.PLAIN)
      else
        local lane, due, group = string.match(seat, '^(.........)([^\n]*)\n(.*)$')
        if due ~= '' and tonumber(due) > Base.now then
          Lines.delay(id, 's', lane, tonumber(due), group)
        else
          Groups.join(id, lane, group)
        end
      end
    end
  end
  Base.each('HSET', S.jobs, records)
  if #records > 0 then redis.call('SADD', S.queues, queue) end
  Lines.note_size(largest)
  Lines.counts:add('total', #records / 2)
  Groups.save()
  Lines.save(queue)
  return table.concat(known, ' ')
end

-- A resend writes too, so that the WAIT after it covers the first sending.
local known = redis.call('GET', K.request) or store()
redis.call('SET', K.request, known, 'PXAT', expires)
return { Base.now, known, Base.listening() }

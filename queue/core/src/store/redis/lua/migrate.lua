-- Takes one step from format 1 toward this format. No other script knows format 1.
--
-- The first step marks the shard, and renames the keys whose contents must be converted to `v1_NAME`. Each further step
-- moves some of those contents, so those keys are the record of what is left.
--
-- ARGV: leases that do not block the first step, each as the member and its end.
-- Gives: how many jobs it converted; and the members that block the first step, each with its lease's end and status.
local STEP = 2 * MAX_JOBS
local RENAMED_IN_QUEUE = { lanes = 'classes', seats = 'positions', held = 'claimed', doomed = 'cancel_requested',
  marks = 'v1_marks', lapses = 'v1_lapses', uniques = 'v1_uniques' }

local function rename(from, to)
  local kind = redis.call('TYPE', from).ok
  if kind ~= 'none' and kind ~= 'string' then redis.call('RENAME', from, to) end
end

-- Format 1 checks the format only in some of its scripts. Each of the others first reads one of these keys, and fails
-- with WRONGTYPE before it has written anything.
local function shut_out_format_1()
  for _, kind in ipairs({ 'jobs', 'leases', 'state', 'watches' }) do
    redis.call('SET', S[kind], 'this store now has format ' .. FORMAT .. ': upgrade Thallo')
  end
end

local function blocking_members()
  local abandoned, leases, members = {}, redis.call('HGETALL', S.leases), {}
  for i = 1, #ARGV, 2 do abandoned[ARGV[i]] = ARGV[i + 1] end
  for i = 1, #leases, 2 do
    local member, expires = leases[i], leases[i + 1]
    if (tonumber(expires) or 0) > Base.now and abandoned[member] ~= expires then
      members[#members + 1] = { member, tonumber(expires), redis.call('HGET', S.stances, member) }
    end
  end
  return members
end

local function begin()
  -- Every lease is revoked, so new nodes at once recover the jobs that the old ones still held.
  for _, member in ipairs(redis.call('HKEYS', S.leases)) do redis.call('HSET', S.member_leases, member, 'revoked') end
  for _, kind in ipairs({ 'jobs', 'status', 'steps', 'outbox', 'queues' }) do rename(S[kind], S['v1_' .. kind]) end
  rename(S.stances, S.member_statuses)
  rename(S.watches, S.watched)
end

local function rename_queues_keys()
  local queues = redis.call('SPOP', S.v1_queues, STEP / 10)
  for _, queue in ipairs(queues) do
    local counts = Base.key('counts', queue)
    for from, to in pairs(RENAMED_IN_QUEUE) do rename(Base.key(from, queue), Base.key(to, queue)) end
    redis.call('SADD', S.v1_unconverted_queues, queue)
    if redis.call('HEXISTS', counts, 'total') == 1 then
      redis.call('SADD', S.queues, queue)
      redis.call('HDEL', counts, 'largest')
      redis.call('HSET', counts, 'parked_version', 1)
    else
      for _, kind in ipairs({ 'counts', 'ready', 'ready_skips', 'done', 'done_skips' }) do
        redis.call('UNLINK', Base.key(kind, queue))
      end
    end
  end
  return #queues > 0
end

-- A record starts with its version and then its task, after one or three bytes of length.
local function task_of(record)
  local length, first = string.byte(record, 2) or 0, 3
  if length == 251 and #record > 4 then length, first = struct.unpack('<I2', record, 3), 5 end
  local task = string.sub(record, first, first + length - 1)
  local is_readable = string.byte(record) == 1 and #task == length and string.find(task, '^[%w_%-\128-\255]+%.[^%c ]+$')
  return is_readable and task or 'thallo.unreadable'
end

-- Converts what a job has in its queue's keys.
local function convert_position(id, queue, task, page)
  local positions, claimed = Base.key('positions', queue), Base.key('claimed', queue)
  local position, hold = redis.call('HGET', positions, id) or '', redis.call('HGET', claimed, id)
  local kind, link = string.sub(position, 1, 1), redis.call('HGET', Base.key('links', queue), id)
  local group = link and string.match(link, '^\n[^\n]*\n(.+)$')
  -- Format 1 let every job join any group.
  if group then redis.call('HSET', Base.key('tails', queue), group, id .. '\t@ *') end
  if kind == 's' and #position > 36 then
    local tags = '@ ' .. string.match(task, '^[^.]*')
    redis.call('HSET', positions, id, string.sub(position, 1, 36) .. tags .. '\n' .. string.sub(position, 37))
  elseif kind == 'd' and link then
    local entry = string.sub(position, 11, 36) .. '\n' .. id
    redis.call('ZREM', Base.key('dead', queue), entry)
    redis.call('ZADD', Base.key('halted', queue), 0, entry)
    redis.call('HSET', positions, id, 'h' .. string.sub(position, 2))
  elseif kind == 'a' then
    -- A node held this job behind the head of its group. It now waits for that head again.
    redis.call('HSET', positions, id, 'b' .. string.sub(position, 2, 10))
    redis.call('HDEL', claimed, id)
    if redis.call('SREM', Base.key('cancel_requested', queue), id) == 1 then
      redis.call('HSET', S.v1_cancelled, id, queue)
    end
  elseif hold then
    local holder, since = string.match(hold, '^(.*\n)(%d+)$')
    redis.call('HSET', claimed, id, holder .. Base.digits(page) .. '\n' .. since)
  end
end

-- Gives the size of the job's status.
local function move_status(id, queue, page)
  local status = redis.call('HGET', S.v1_status, id)
  if not status then return 0 end
  redis.call('HDEL', S.v1_status, id)
  local size = #status
  if size >= 14 then status = string.sub(status, 1, 14) .. '\0' .. string.sub(status, 15) end
  if size > Records.LARGE_STATUS then
    redis.call('SET', Base.key('status', id), status)
    redis.call('SADD', Base.key('large_statuses', queue), id)
    status = string.sub(status, 1, Records.STATUS_HEAD) .. Records.LARGE
  end
  redis.call('HSET', Base.key('statuses', page), id, status)
  return size
end

-- Gives how many jobs it has moved. Format 1 did not record whether an id was chosen, so each counts as chosen.
local function move_jobs()
  local last_pages, room, count = {}, MAX_BYTES, 0
  for _, id in ipairs(redis.call('HRANDFIELD', S.v1_jobs, STEP)) do
    local stored = redis.call('HGET', S.v1_jobs, id)
    local queue, record = string.match(stored, '^([^%c]+)\n(.*)$')
    -- A value that does not even name its queue is kept whole, and apart from all queues.
    if not queue then queue, record = 'thallo.unreadable', stored end
    local page, task = last_pages[queue], task_of(record)
    if not page or page.length == Records.PAGE_SIZE or page.bytes >= Records.PAGE_BYTES then
      page = { number = Records.new_page(queue), length = 1, bytes = 0 }
      last_pages[queue] = page
    end
    redis.call('RPUSH', Base.key('page', page.number), task .. '\n' .. record)
    redis.call('HINCRBY', Base.key('pages', queue), page.number, 1)
    redis.call('HSET', S.index, id, Base.digits(page.number * Records.PAGE_SIZE + page.length) .. '\n' .. task)
    redis.call('HDEL', S.v1_jobs, id)
    convert_position(id, queue, task, page.number)
    page.length, page.bytes, count = page.length + 1, page.bytes + #record, count + 1
    room = room - #record - move_status(id, queue, page.number)
    if room <= 0 then break end
  end
  return count
end

-- Takes some fields out of a hash, and calls `move` with each and its value. Says whether there were any.
local function drain_hash(key, move)
  local fields, room = redis.call('HRANDFIELD', key, STEP), MAX_BYTES
  for _, field in ipairs(fields) do
    local value = redis.call('HGET', key, field)
    move(field, value)
    redis.call('HDEL', key, field)
    room = room - #value
    if room <= 0 then break end
  end
  return #fields > 0
end

-- Like `drain_hash`, for the members of a sorted set and their scores.
local function drain_sorted_set(key, move)
  local room, count = MAX_BYTES, 0
  while room > 0 and count < STEP do
    local member, score = unpack(redis.call('ZPOPMIN', key))
    if not member then break end
    move(member, score)
    room, count = room - #member, count + 1
  end
  return count > 0
end

local function move_step(field, value)
  local id, name = string.match(field, '^([^\n]*)\n(.*)$')
  redis.call('HSET', id and Base.key('steps', id) or S.step_names, name or field, value)
end

local function move_state(key, value)
  redis.call('SET', Base.key('state', key), value, 'NX')
end

local function move_message(entry)
  local head, hex, message = string.match(entry, '^(%Z*%z(' .. string.rep('%x', 14) .. '))(j.*)$')
  if message then redis.call('SET', Base.key('message', hex), message) end
  redis.call('ZADD', S.messages, 0, message and head .. 'j' or entry)
end

-- Moves some of one queue's tombstones and unique keys. Format 1 had only the unique keys that producers share.
local function move_queues_keys()
  local queue = redis.call('SRANDMEMBER', S.v1_unconverted_queues)
  if not queue then return false end
  local function move_unique_key(key, value)
    local id, holders = string.match(value, '\n(.*)'), Base.key('unique_keys', queue)
    local task = string.match(redis.call('HGET', S.index, id) or '', '\n(.*)') or 'thallo.unreadable'
    redis.call('HSET', Base.key('uniques', queue), '\n' .. key, value .. '\n' .. task)
    if redis.call('HGET', holders, id) == key then redis.call('HSET', holders, id, '\n' .. key) end
  end
  local has_moved = drain_hash(Base.key('v1_uniques', queue), move_unique_key)
    or drain_sorted_set(Base.key('v1_lapses', queue), function(key, time)
      redis.call('ZADD', S.unique_key_expiries, time, queue .. '\n\n' .. key)
    end)
    or drain_sorted_set(Base.key('v1_marks', queue), function(id, time)
      redis.call('ZADD', S.tombstones, time, queue .. '\n' .. id)
    end)
  if not has_moved then redis.call('SREM', S.v1_unconverted_queues, queue) end
  return true
end

local format = redis.call('HGET', S.meta, 'format')
if tonumber(format or 0) > FORMAT then return redis.error_reply('FORMAT ' .. format) end
if format == '1' then
  local members = blocking_members()
  if #members > 0 then return { 0, members } end
  begin()
end
if format == '1' or redis.call('TYPE', S.state).ok == 'hash' then
  rename(S.state, S.v1_state)
  redis.call('HSET', S.meta, 'format', FORMAT, 'migrating', 1)
  redis.call('HSETNX', S.meta, 'origin', Base.new_origin())
  shut_out_format_1()
  return { 0, {} }
end
if rename_queues_keys() then return { 0, {} } end
local count = move_jobs()
local has_moved = count > 0 or drain_hash(S.v1_steps, move_step) or drain_hash(S.v1_state, move_state)
  or drain_sorted_set(S.v1_outbox, move_message) or move_queues_keys()
if not has_moved then
  redis.call('UNLINK', S.v1_status)
  redis.call('HDEL', S.meta, 'migrating')
end
return { count, {} }

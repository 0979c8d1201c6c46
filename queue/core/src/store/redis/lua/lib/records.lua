-- Where jobs' records are. They are kept in pages, so that no key grows with the number of jobs: Redis Cluster cannot
-- move a large key, and a run of jobs is written, read or deleted with one command.
--
--   S.index           id -> the job's number, which is its page * PAGE_SIZE + its index there; what entries.lua adds;
--                     and if its sender chose the id, '\n' and its task. For an id that is only remembered: 'r', until
--                     when, '\n', task.
--   page:PAGE         a list: the page's queue, and then each job's task, '\n' and record; '' for a deleted job
--   statuses:PAGE     id -> the job's status, as ends.lua describes it. Of a large one, only its head and LARGE.
--   status:ID         a large status
--   Q.pages           page -> how many jobs it has left
--   Q.large_statuses  the ids that have a large status
local Records = { PAGE_SIZE = 256, PAGE_BYTES = 2 ^ 20, LARGE_STATUS = 2 ^ 16, STATUS_HEAD = 15, LARGE = '\255' }

do
  local PAGE_SIZE, HEAD, floor = Records.PAGE_SIZE, Records.STATUS_HEAD, math.floor

  -- The number in an entry of the index, unless it is for no stored job.
  function Records.number(entry)
    return entry and (tonumber(entry) or tonumber(string.match(entry, '^%d+')))
  end

  -- The page of a job and its index there, if the shard has the job.
  function Records.find(id)
    local number = Records.number(redis.call('HGET', S.index, id))
    if number then return floor(number / PAGE_SIZE), number % PAGE_SIZE end
  end

  -- Like `Records.find`, for a job of the script's queue.
  function Records.find_in_queue(id)
    local page, index = Records.find(id)
    if page and redis.call('HEXISTS', Q.pages, page) == 1 then return page, index end
  end

  -- The queue of a job, if the shard has the job.
  function Records.queue_of(id)
    local page = Records.find(id)
    return page and redis.call('LINDEX', Base.key('page', page), 0) or false
  end

  -- When a job was claimed, if it is running.
  function Records.claimed_at(id)
    local queue = Records.queue_of(id)
    return tonumber(string.match(queue and redis.call('HGET', Base.key('claimed', queue), id) or '', '%d+$'))
  end

  -- Starts a page. Gives its number.
  function Records.new_page(queue)
    local page = redis.call('HINCRBY', S.meta, 'last_page', 1)
    redis.call('RPUSH', Base.key('page', page), queue)
    return page
  end

  local function whole(id, status)
    if status and #status == HEAD + 1 and string.sub(status, -1) == Records.LARGE then
      return redis.call('GET', Base.key('status', id))
    end
    return status
  end

  -- The start of a job's status, with its stamp and counts.
  function Records.status_head(id, page)
    return string.sub(redis.call('HGET', Base.key('statuses', page), id) or '', 1, HEAD)
  end

  function Records.status(id, page)
    return whole(id, redis.call('HGET', Base.key('statuses', page), id))
  end

  local function delete_large_statuses(ids)
    for n, is_large in ipairs(Base.each('SMISMEMBER', Q.large_statuses, ids)) do
      if is_large == 1 then
        redis.call('SREM', Q.large_statuses, ids[n])
        redis.call('UNLINK', Base.key('status', ids[n]))
      end
    end
  end

  -- Writes statuses of jobs of the queue. `by_page` has, for each page, each id followed by its status.
  function Records.write_statuses(by_page)
    local any_large = redis.call('EXISTS', Q.large_statuses) == 1
    for page, fields in pairs(by_page) do
      for i = 2, #fields, 2 do
        if any_large then delete_large_statuses({ fields[i - 1] }) end
        if #fields[i] > Records.LARGE_STATUS then
          redis.call('SET', Base.key('status', fields[i - 1]), fields[i])
          redis.call('SADD', Q.large_statuses, fields[i - 1])
          fields[i] = string.sub(fields[i], 1, HEAD) .. Records.LARGE
        end
      end
      Base.each('HSET', Base.key('statuses', page), fields)
    end
  end

  -- Loads the records and statuses of jobs of one page, with a command for each kind. `jobs` has their ids, and their
  -- places in `numbers`, `records` and `statuses`. Gives how many bytes it has loaded.
  local function load_together(jobs, numbers, records, statuses)
    local key, first, bytes = Base.key('statuses', jobs.page), jobs.first, 0
    local run = redis.call('LRANGE', Base.key('page', jobs.page), first % PAGE_SIZE, jobs.last % PAGE_SIZE)
    local found = (#jobs == 1 or redis.call('EXISTS', key) == 1) and redis.call('HMGET', key, unpack(jobs.ids))
    for i = 1, #jobs do
      local n = jobs[i]
      local record, status = run[numbers[n] - first + 1] or '', found and found[i]
      records[n], statuses[n], bytes = record, status, bytes + #record + (status and #status or 0)
    end
    return bytes
  end

  -- Reads the first of `ids`, up to and with the job that uses up `into.room` bytes. It appends each job's page, record
  -- and status to `into.pages`, `into.records` and `into.statuses`. Gives how many it read. The caller may give
  -- the jobs' `known_numbers`.
  function Records.read(ids, into, known_numbers)
    local numbers = known_numbers or Base.each('HMGET', S.index, ids)
    local by_page, pages, records, statuses = {}, {}, {}, {}
    for n = 1, #ids do
      local number = known_numbers and numbers[n] or tonumber(numbers[n]) or Records.number(numbers[n]) or 0
      local page = (number - number % PAGE_SIZE) / PAGE_SIZE
      local jobs = by_page[page]
      if not jobs then
        jobs = { page = page, count = 0, first = number, last = number, ids = {} }
        by_page[page] = jobs
      end
      local count = jobs.count + 1
      numbers[n], pages[n], records[n], statuses[n] = number, page, false, false
      jobs.count, jobs[count], jobs.ids[count] = count, n, ids[n]
      if number > jobs.last then jobs.last = number elseif number < jobs.first then jobs.first = number end
    end
    local room, loaded, before, done = into.room, 0, #into.pages, 0
    local all_pages, all_records, all_statuses = into.pages, into.records, into.statuses
    while done < #ids and room > 0 do
      done = done + 1
      local page = pages[done]
      if not records[done] then
        -- Jobs that were stored together are mostly claimed together. But to load them as one, Redis also reads the
        -- jobs between them, and those that the reply turns out to have no room for.
        local jobs = by_page[page]
        if jobs.last - jobs.first < 4 * jobs.count and loaded < MAX_BYTES then
          loaded = loaded + load_together(jobs, numbers, records, statuses)
        else
          records[done] = redis.call('LINDEX', Base.key('page', page), numbers[done] % PAGE_SIZE) or ''
          statuses[done] = redis.call('HGET', Base.key('statuses', page), ids[done])
        end
      end
      local record, status = records[done], statuses[done] and whole(ids[done], statuses[done])
      all_pages[before + done], all_records[before + done], all_statuses[before + done] = page, record, status
      room = room - #record - (status and #status or 0)
    end
    into.room = room
    return done
  end

  -- Deletes the records and statuses of jobs of the queue. Gives their entries of the index, which it leaves in place.
  function Records.delete(ids)
    local entries, by_page = Base.each('HMGET', S.index, ids), {}
    for n, id in ipairs(ids) do
      local number = Records.number(entries[n]) or 0
      local jobs = by_page[floor(number / PAGE_SIZE)] or { ids = {}, indexes = {} }
      by_page[floor(number / PAGE_SIZE)], jobs.ids[#jobs.ids + 1] = jobs, id
      jobs.indexes[#jobs.ids] = number % PAGE_SIZE
    end
    by_page[0] = nil
    for page, jobs in pairs(by_page) do
      if redis.call('HINCRBY', Q.pages, page, -#jobs.ids) <= 0 then
        redis.call('HDEL', Q.pages, page)
        redis.call('UNLINK', Base.key('page', page), Base.key('statuses', page))
      else
        for _, index in ipairs(jobs.indexes) do redis.call('LSET', Base.key('page', page), index, '') end
        Base.each('HDEL', Base.key('statuses', page), jobs.ids)
      end
    end
    if redis.call('EXISTS', Q.large_statuses) == 1 then delete_large_statuses(ids) end
    return entries
  end
end

-- Stores new jobs of the queue.
--
-- A job is three arguments: its id; its task, '\n' and its record; and its route. The route starts with 'c' if the
-- job's sender chose its id, and otherwise with 'g'. That is all for a plain job. Any other goes on with:
--
--   class, due time, '\n', its flow control, '\n', the length of its unique claim, '\n', that claim, its group
--
-- flow.lua, uniques.lua and groups.lua describe those.
local Insert = {}

do
  local function route(text)
    local class, due, flow, length, rest = string.match(text, '^.(.........)([^\n]*)\n([^\n]*)\n(%d+)\n(.*)$')
    local unique = length ~= '0' and Uniques.claim(string.sub(rest, 1, length))
    return { class = class, due = tonumber(due), flow = Flow.parse(flow), unique = unique,
      group = string.sub(rest, length + 1) }
  end

  -- The id and task of the job that a new one with a unique key duplicates, if it does.
  local function holder_of_key(to, record)
    if not (to.flow and to.flow.due) then return Uniques.holder(to.unique) end
    local id, task, slot = Debounce.meet(to.unique, to.flow, record)
    to.awaited_slot = slot
    return id, task
  end

  local function place(id, to, record)
    if to.flow then Flow.add(id, to.flow, record) end
    if to.awaited_slot then
      Uniques.wait_for(to.awaited_slot, id, to.unique.task)
      to.due = NEVER
    elseif to.unique then
      Uniques.take(to.unique, id)
    end
    if to.due and to.due > Base.now then
      Positions.delay(id, 's', to.class, to.due, to.group)
    else
      Groups.join(id, to.class, to.group)
    end
  end

  local function task_of(record)
    return string.match(record, '^[^\n]*')
  end

  -- The task of the job that has this entry in the index. An id that is only remembered counts for a chosen id alone.
  local function task_in_index(entry, is_chosen)
    local expires, task = string.match(entry, '^r(%d+)\n(.*)')
    if expires then return is_chosen and tonumber(expires) > Base.now and task end
    local number, chosen_task = Records.number(entry), string.match(entry, '\n(.*)')
    if chosen_task or not number then return chosen_task end
    local page = Base.key('page', math.floor(number / Records.PAGE_SIZE))
    return task_of(redis.call('LINDEX', page, number % Records.PAGE_SIZE) or '')
  end

  -- Appends records to the queue's last page, and to further ones as each fills. `tasks` has those of chosen ids.
  function Insert.append(ids, records, tasks)
    local counts, entries, done = Positions.counts, {}, 0
    local page, length, bytes = counts:number('page'), counts:number('page_length'), counts:number('page_bytes')
    -- The last page is deleted with its last job.
    if redis.call('HEXISTS', Q.pages, page) == 0 then length = Records.PAGE_SIZE end
    while done < #ids do
      if length == Records.PAGE_SIZE or bytes >= Records.PAGE_BYTES then
        page, length, bytes = Records.new_page(Base.queue), 1, 0
      end
      local first = done + 1
      repeat
        done = done + 1
        local number = page * Records.PAGE_SIZE + length
        entries[2 * done - 1] = ids[done]
        local rest = Flow.in_use and Entries.text_of_new(ids[done], number) or ''
        if tasks[done] then rest = rest .. '\n' .. tasks[done] end
        entries[2 * done] = rest == '' and number or Base.digits(number) .. rest
        length, bytes = length + 1, bytes + #records[done]
      until not ids[done + 1] or length == Records.PAGE_SIZE or bytes >= Records.PAGE_BYTES
      redis.call('RPUSH', Base.key('page', page), unpack(records, first, done))
      redis.call('HINCRBY', Q.pages, page, done - first + 1)
    end
    Base.each('HSET', S.index, entries)
    counts:set('page', Base.digits(page))
    counts:set('page_length', Base.digits(length))
    counts:set('page_bytes', Base.digits(bytes))
    if counts:add('total', done) == done then redis.call('SADD', S.queues, Base.queue) end
  end

  -- Stores `count` jobs from `args[first]` on. `has_tombstone` says, by their number, which count as duplicates anyway.
  -- `link` names the wait that counts their ends, or is ''.
  -- Gives a line for each job that was not stored: its number from 0, a space, and the id of the job it duplicates.
  -- If that job has another task, then also a tab and that task.
  function Insert.store(args, first, count, link, has_tombstone)
    local ids, routes, groups, tenants = {}, {}, {}, {}
    for n = 1, count do
      local at = first + 3 * n - 3
      ids[n] = args[at]
      if #args[at + 2] > 1 then
        routes[n] = route(args[at + 2])
        groups[#groups + 1] = routes[n].group ~= '' and routes[n].group or nil
        tenants[#tenants + 1] = routes[n].flow and routes[n].flow.tenant
      end
    end
    Groups.fetch(groups)
    if #tenants > 0 then Tenants.fetch(tenants) end
    local existing, seen, duplicates = Base.each('HMGET', S.index, ids), {}, {}
    local new_ids, records, chosen_tasks, stored = {}, {}, {}, 0
    for n, id in ipairs(ids) do
      local to, record, is_chosen = routes[n], args[first + 3 * n - 2], string.byte(args[first + 3 * n - 1]) == 99
      local original, task = id, seen[id] and task_of(seen[id])
        or existing[n] and task_in_index(existing[n], is_chosen) or has_tombstone[n] and task_of(record)
      if not task and to and to.unique then original, task = holder_of_key(to, record) end
      if task then
        local is_other = task ~= task_of(record) and task ~= Uniques.UNKNOWN_TASK and task ~= ''
        duplicates[#duplicates + 1] = (n - 1) .. ' ' .. original .. (is_other and '\t' .. task or '')
        if link ~= '' then Waits.report(link, id, 'u') end
      else
        stored = stored + 1
        seen[id], new_ids[stored], records[stored] = record, id, record
        chosen_tasks[stored] = is_chosen and task_of(record)
        if link ~= '' then Waits.links:set(id, link) end
        -- This saves looking for a tenant in an entry that does not exist yet.
        if Flow.in_use then Entries.set(id, false) end
        if to then place(id, to, record) else Positions.push(id, Positions.DEFAULT_CLASS) end
      end
    end
    if stored > 0 then Insert.append(new_ids, records, chosen_tasks) end
    Debounce.save_updates()
    return duplicates
  end

  -- Stores a list of follow-ups: their link and then the jobs' arguments, packed as one MessagePack array. Gives how
  -- many jobs it has.
  function Insert.list(packed)
    local args = cmsgpack.unpack(packed)
    Insert.store(args, 2, (#args - 1) / 3, args[1], {})
    return (#args - 1) / 3
  end

  -- How many more follow-ups this script may store, and how many more bytes of them. Past either, it stores no list.
  local room = { jobs = 5 * MAX_JOBS, bytes = 2 * MAX_BYTES }

  -- Like `Insert.list`, if the script has room left. Says whether it had.
  function Insert.list_if_room(packed)
    if room.jobs <= 0 or room.bytes <= 0 then return false end
    room.jobs, room.bytes = room.jobs - Insert.list(packed), room.bytes - #packed
    return true
  end
end

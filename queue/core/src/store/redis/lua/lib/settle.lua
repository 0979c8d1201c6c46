-- Applies what a node has decided about the jobs that it holds.
--
-- A settlement is three arguments:
--
--   1. the job's id
--   2. its transition: a code, the job's class, and a detail. A success with no effects is just 's', which the job's
--      tenant may follow.
--        'e' succeed, with the index in ARGV of its effects    'd' die    'h' die and halt the group
--        'r' retry, 'z' snooze or 'n' postpone, with the delay    'p' park, with the task    'f' release
--        't' throttle, with the delay, how long to hold its tenant, and its plugin    'x' expire
--        'w' wait, with the index of its effects or 0, its deadline, and the lengths of the next two parts: the step
--            that it waits for, the name of a step to save, and that step's value
--   3. its new status, or only a stamp if its counts and history stay as they are
local Settle = {}

-- A status after one more conflict. Its history stays as it is.
local function after_conflict(id, page, stamp)
  local status = Ends.with_stamp(id, page, stamp)
  if #status == 9 then status = status .. '\0\0\0\0\0\0' end
  return string.sub(status, 1, 14) .. string.char(math.min(string.byte(status, 15) + 1, 255)) .. string.sub(status, 16)
end

-- Applies the settlements from ARGV[first] on. `commit` is `Effects.commit`, or nil when a dead member's jobs are
-- recovered, which have no effects.
-- Gives the ids that `member` did not hold, those that were released after a conflict, and those that were deferred.
function Settle.all(member, first, commit)
  local ids, refused, conflicted, deferred, codes = {}, {}, {}, {}, {}
  -- The tenants that settlements have named, by the settlements' numbers; and the same for the jobs in `settled`.
  local named, tenants = {}, {}
  local last_transition, name = 's', nil
  for n = 1, (#ARGV - first + 1) / 3 do
    local transition = ARGV[first + 3 * n - 2]
    ids[n] = ARGV[first + 3 * n - 3]
    if transition ~= last_transition then last_transition, name = transition, string.match(transition, '^s(.+)') end
    if name then named[n] = name end
  end
  if #ids == 0 then return refused, conflicted, deferred end
  local holders, prefix = Base.each('HMGET', Q.claimed, ids), member .. '\n'
  local any_flagged = redis.call('EXISTS', Q.cancel_requested, Q.started) > 0
  local cancel_requested = any_flagged and Base.each('SMISMEMBER', Q.cancel_requested, ids)
  local settled, seen, statuses, ended, leaving, released = {}, {}, {}, {}, {}, {}
  -- By id, the code of each transition that leaves its job waiting.
  local waiting, throttles = {}, {}
  -- The page of each hold that is this member's. Jobs of a page that were claimed together have the same hold.
  local pages = {}
  -- The lengths of the lists that every job joins are kept here, since `#` has to search for a table's end.
  local settled_count, ended_count, leaving_count, lengths = 0, 0, 0, {}

  local function finish(id, leaves_group)
    ended_count = ended_count + 1
    ended[ended_count] = id
    if leaves_group then leaving_count, leaving[leaving_count + 1] = leaving_count + 1, id end
  end

  -- Applies any transition but a success. Gives the job's new status.
  local function settle_unsuccessful(n, id, transition, status)
    local code, class, detail = string.sub(transition, 1, 1), string.sub(transition, 2, 10), string.sub(transition, 11)
    if code == 't' then
      local hold, plugin
      detail, hold, plugin = string.match(detail, '^(%d+) (%d+) (.*)$')
      throttles[#throttles + 1] = { Lines.tenant_of(id) or '\1' .. plugin, Base.now + tonumber(hold) }
    end
    if code == 'd' or code == 'h' then
      local halts = code == 'h' and Groups.links:get(id)
      Positions.add_sorted(id, halts and 'h' or 'd', class, select(2, Ends.read(status)), '')
      finish(id, not halts)
      codes[id] = 'd'
    elseif code == 'x' or cancel_requested and cancel_requested[n] == 1 then
      status = 'c' .. string.sub(status, 2)
      Ends.list(id, status)
      finish(id, true)
      codes[id] = 'c'
    elseif code == 'f' then
      released[#released + 1] = { id, class }
    elseif code == 'w' then
      local deadline, first_length, second_length, at = string.match(detail, '^%d+ (%d+) (%d+) (%d+) ()')
      local name_at, value_at = at + first_length, at + first_length + second_length
      Positions.wait(id, class, Steps.begin_wait(id, string.sub(detail, at, name_at - 1), tonumber(deadline),
        string.sub(detail, name_at, value_at - 1), string.sub(detail, value_at)))
    elseif code == 'p' then
      -- The version follows the clock, so that it does not repeat after the queue has been empty.
      local version = math.max(Positions.counts:number('parked_version') + 1, Base.now * 1000)
      Positions.counts:set('parked_version', Base.digits(version))
      Positions.must_notify = true
      Lines.refund(id)
      Positions.park(id, class, detail, Lines.tenant_of(id))
    else
      Positions.delay(id, code == 'r' and 'r' or 's', class, Base.now + tonumber(detail), '')
    end
    if not codes[id] then
      waiting[id] = code
      Lines.grow(id, #status)
    end
    return status
  end

  if Lines.are_enabled() then
    local others = {}
    for n = 1, #ids do
      if not named[n] then others[#others + 1] = ids[n] end
    end
    Entries.fetch(others)
  end
  for n = 1, #ids do
    local id, holder = ids[n], holders[n]
    local page = pages[holder]
    if not page and Base.starts(holder, prefix) then
      page = string.match(holder, '\n(%d+)\n%d+$')
      pages[holder], statuses[page], lengths[page] = page, statuses[page] or {}, lengths[page] or 0
    end
    if page and not seen[id] then
      local transition, status, obstacle = named[n] and 's' or ARGV[first + 3 * n - 2], ARGV[first + 3 * n - 1], nil
      if transition ~= 's' and Base.starts(transition, 'e') then
        obstacle = commit(id, tonumber(string.sub(transition, 11)), seen)
        transition = obstacle and 'f' .. string.sub(transition, 2, 10) or 's'
      elseif transition ~= 's' and Base.starts(transition, 'w') then
        -- A job that an operator has cancelled ends in place of its wait, and starts no children.
        local effects = tonumber(string.match(transition, '%d+', 11))
        if effects > 0 and not (cancel_requested and cancel_requested[n] == 1) then commit(id, effects, seen) end
      end
      if obstacle == 'deferred' then
        deferred[#deferred + 1] = id
      else
        if obstacle then
          conflicted[#conflicted + 1], status = id, after_conflict(id, page, '-' .. string.sub(status, 2, 9))
        elseif #status == 9 then
          status = Ends.with_stamp(id, page, status)
        end
        if transition == 's' then
          Ends.list(id, status)
          finish(id, true)
        else
          status = settle_unsuccessful(n, id, transition, status)
        end
        local fields, length = statuses[page], lengths[page] + 2
        settled_count, lengths[page] = settled_count + 1, length
        seen[id], settled[settled_count] = n, id
        if named[n] then tenants[settled_count] = named[n] end
        fields[length - 1] = id
        fields[length] = status
      end
    else
      refused[#refused + 1] = id
    end
  end
  Flow.settled(settled, waiting, tenants)
  for _, throttle in ipairs(throttles) do Tenants.throttle(unpack(throttle)) end
  for i = #released, 1, -1 do Positions.push(released[i][1], released[i][2], true) end
  Base.each('HDEL', Q.claimed, settled)
  Records.write_statuses(statuses)
  if any_flagged then
    Base.each('SREM', Q.cancel_requested, settled)
    Base.each('SREM', Q.started, settled)
  end
  Groups.advance(leaving)
  Ends.follow_up(ended, codes, function(id, code) return History.outcome(ARGV[first + 3 * seen[id] - 1], code) end)
  Debounce.schedule_successors()
  Ends.save()
  Positions.flush()
  return refused, conflicted, deferred
end

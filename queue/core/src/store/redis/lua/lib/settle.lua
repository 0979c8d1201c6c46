-- Applies what a node has decided about the jobs that it holds.
--
-- A settlement is three arguments:
--
--   1. the job's id
--   2. its transition: a code, the job's class, and a detail. A success with no effects is just 's'.
--        'e' succeed, with the index in ARGV of its effects    'd' die    'h' die and halt the group
--        'r' retry, or 'z' snooze, with the delay              'p' park, with the task    'f' release
--   3. its new status, or only a stamp if its counts and history stay as they are
local Settle = {}

-- Applies the settlements from ARGV[first] on. `commit` takes the index of a job's effects, and says whether it
-- committed them. It is nil when a dead member's jobs are recovered, which have no effects.
-- Gives the ids that `member` did not hold, and those that were released because `commit` said no.
function Settle.all(member, first, commit)
  local ids, refused, conflicted, codes = {}, {}, {}, {}
  for n = 1, (#ARGV - first + 1) / 3 do ids[n] = ARGV[first + 3 * n - 3] end
  if #ids == 0 then return refused, conflicted end
  local holders, prefix = Base.each('HMGET', Q.claimed, ids), member .. '\n'
  local cancel_requested = redis.call('EXISTS', Q.cancel_requested) == 1
    and Base.each('SMISMEMBER', Q.cancel_requested, ids)
  local settled, seen, statuses, ended, leaving, released = {}, {}, {}, {}, {}, {}
  -- Jobs that were claimed together have the same holder, so most need no look at its text.
  local last_holder
  -- The lengths of the lists that every job joins are kept here, since `#` has to search for a table's end.
  local settled_count, ended_count, leaving_count = 0, 0, 0

  local function finish(id, leaves_group)
    ended_count = ended_count + 1
    ended[ended_count] = id
    if leaves_group then leaving_count, leaving[leaving_count + 1] = leaving_count + 1, id end
  end

  -- Whether a job is held although it is not its group's head (see groups.lua). The jobs that have ended so far leave
  -- their groups first, since that may make it the head.
  local function is_held_behind_head(id)
    if not Positions.by_id:get(id) then return false end
    Groups.advance(leaving)
    leaving, leaving_count = {}, 0
    if not Positions.by_id:get(id) then return false end
    Positions.by_id:set(id, false)
    return true
  end

  -- Applies any transition but a success. Gives the job's new status.
  local function settle_unsuccessful(n, id, transition, status)
    local code, class, detail = string.sub(transition, 1, 1), string.sub(transition, 2, 10), string.sub(transition, 11)
    local is_blocked = code == 'f' and not commit and is_held_behind_head(id)
    if code == 'd' or code == 'h' then
      Positions.add_sorted(id, 'd', class, select(2, Ends.read(status)), '')
      finish(id, code == 'd')
      codes[id] = 'd'
    elseif cancel_requested and cancel_requested[n] == 1 then
      if is_blocked then Groups.leave_if_blocked(id) end
      status = 'c' .. string.sub(status, 2)
      Ends.list(id, status)
      finish(id, true)
      codes[id] = 'c'
    else
      Positions.note_size(#status)
      if is_blocked then
        Groups.block(id, class)
      elseif code == 'f' then
        released[#released + 1] = { id, class }
      elseif code == 'p' then
        Positions.must_notify = true
        Positions.add_sorted(id, 'p', class, 0, detail)
      else
        Positions.delay(id, code == 'r' and 'r' or 's', class, Base.now + tonumber(detail), '')
      end
    end
    return status
  end

  for n = 1, #ids do
    local id, holder = ids[n], holders[n]
    if not seen[id] and (holder == last_holder or Base.starts(holder, prefix)) then
      settled_count = settled_count + 1
      last_holder, seen[id], settled[settled_count] = holder, true, id
      local transition, status = ARGV[first + 3 * n - 2], ARGV[first + 3 * n - 1]
      if transition ~= 's' and Base.starts(transition, 'e') then
        if commit(tonumber(string.sub(transition, 11))) then
          transition = 's'
        else
          transition, status = 'f' .. string.sub(transition, 2, 10), '-' .. string.sub(status, 2, 9)
          conflicted[#conflicted + 1] = id
        end
      end
      if #status == 9 then status = Ends.with_stamp(id, status) end
      if transition == 's' then
        Ends.list(id, status)
        finish(id, true)
      else
        status = settle_unsuccessful(n, id, transition, status)
      end
      statuses[2 * settled_count - 1] = id
      statuses[2 * settled_count] = status
    else
      refused[#refused + 1] = id
    end
  end
  for i = #released, 1, -1 do Positions.push(released[i][1], released[i][2], true) end
  Base.each('HDEL', Q.claimed, settled)
  Base.each('HSET', S.status, statuses)
  if cancel_requested then Base.each('SREM', Q.cancel_requested, settled) end
  Groups.advance(leaving)
  Ends.follow_up(ended, codes)
  Ends.save()
  Positions.flush()
  return refused, conflicted
end

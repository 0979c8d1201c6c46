-- Applies settlements.
local Settle = {}

-- Reads triples from ARGV[first] on: an id; a step (a letter, the lane, then a delay, a task
-- or where its effects stand); a status, which is a stamp alone if the rest stays.
-- Gives the ids that `member` did not hold, and those whose outcomes do not count: `commit` turned
-- their effects down, or they are still behind another job.
function Settle.all(member, first, commit)
  local ids, refused, conflicted, letters = {}, {}, {}, {}
  for n = 1, (#ARGV - first + 1) / 3 do ids[n] = ARGV[first + 3 * n - 3] end
  if #ids == 0 then return refused, conflicted end
  local holds, prefix = Base.each('HMGET', Q.held, ids), member .. '\n'
  local doomed = redis.call('EXISTS', Q.doomed) == 1 and Base.each('SMISMEMBER', Q.doomed, ids)
  local settled, seen, statuses, ended, leaving, released, own = {}, {}, {}, {}, {}, {}, nil
  -- The lengths of the lists that every job joins, since `#` searches for a table's end.
  local settles, ends, leaves = 0, 0, 0
  local function finish(id, leaves_group)
    ends = ends + 1
    ended[ends] = id
    if leaves_group then leaves, leaving[leaves + 1] = leaves + 1, id end
  end
  local any_follower = not Groups.links:unused() and not Lines.seats:unused()
  if any_follower then
    Groups.links:fetch(ids)
    Lines.seats:fetch(ids)
  end
  for n = 1, #ids do
    local id, hold = ids[n], holds[n]
    if not seen[id] and (hold == own or Base.starts(hold, prefix)) then
      settles = settles + 1
      own, seen[id], settled[settles] = hold, true, id
      local step, status = ARGV[first + 3 * n - 2], ARGV[first + 3 * n - 1]
      local behind = any_follower and Lines.seats:get(id)
      if behind then
        Groups.advance(leaving)
        behind, leaving, leaves = Lines.seats:get(id), {}, 0
      end
      if behind then
        Lines.seats:set(id, false)
        if not Base.starts(step, 'f') then
          step, status = behind, '-' .. string.sub(status, 2, 9)
          conflicted[#conflicted + 1] = id
        end
      elseif step ~= 's' and Base.starts(step, 'e') then
        if commit and commit(tonumber(string.sub(step, 11))) then
          step = 's'
        else
          step, status = 'f' .. string.sub(step, 2, 10), '-' .. string.sub(status, 2, 9)
          conflicted[#conflicted + 1] = id
        end
      end
      if #status == 9 then status = Ends.restamped(id, status) end
      if step == 's' then
        Ends.list(id, status)
        finish(id, true)
      else
        local letter, lane, detail = string.sub(step, 1, 1), string.sub(step, 2, 10), string.sub(step, 11)
        if letter == 'd' or letter == 'h' then
          Lines.seat(id, 'd', lane, select(2, Ends.read(status)), '')
          finish(id, letter == 'd')
          letters[id] = 'd'
        elseif doomed and doomed[n] == 1 then
          if behind then Groups.leave_from_behind(id) end
          status = 'c' .. string.sub(status, 2)
          Ends.list(id, status)
          finish(id, true)
          letters[id] = 'c'
        else
          Lines.note_size(#status)
          if behind then
            Groups.wait_behind(id, lane)
          elseif letter == 'f' then
            released[#released + 1] = { id, lane }
          elseif letter == 'p' then
            Lines.urgent = true
            Lines.seat(id, 'p', lane, 0, detail)
          else
            Lines.delay(id, letter == 'r' and 'r' or 's', lane, Base.now + tonumber(detail), '')
          end
        end
      end
      statuses[2 * settles - 1] = id
      statuses[2 * settles] = status
    else
      refused[#refused + 1] = id
    end
  end
  for i = #released, 1, -1 do Lines.push(released[i][1], released[i][2], true) end
  Base.each('HDEL', Q.held, settled)
  Base.each('HSET', S.status, statuses)
  if doomed then Base.each('SREM', Q.doomed, settled) end
  Groups.advance(leaving)
  Ends.announce(ended, letters)
  Ends.save()
  Lines.flush()
  return refused, conflicted
end

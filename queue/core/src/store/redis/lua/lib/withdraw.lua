-- Takes a waiting job out of wherever it is listed.
local Withdraw = {}

-- The job also leaves its group, unless it is the head. Call `Positions.flush` first.
function Withdraw.from_position(id)
  local position = Positions.by_id:get(id)
  local was_sorted, was_blocked = Positions.remove(id), Groups.leave_if_blocked(id)
  if not was_blocked and not Lines.leave(id, position) and not was_sorted then
    Positions.skips:add(id, 1)
    Positions.counts:add('ready_stale', 1)
  end
end

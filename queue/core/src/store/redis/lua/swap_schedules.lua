-- Writes each schedule that nobody else has written since it was read.
-- ARGV: for each, the arguments of `Schedules.swap`. Gives: for each, 1 if it was written.
local applied, any = {}, false
for n = 1, #ARGV / 3 do
  local is_applied = Schedules.swap(unpack(ARGV, 3 * n - 2, 3 * n))
  applied[n], any = is_applied and 1 or 0, any or is_applied
end
if any then Base.notify('s') end
return applied

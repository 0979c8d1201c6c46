-- Finds the jobs that exist and have not ended.
-- ARGV: ids. Gives: some of them.
local unfinished = {}
for _, id in ipairs(ARGV) do
  local page = Records.find(id)
  if page and not string.find(Records.status_head(id, page), '^[sdc]') then unfinished[#unfinished + 1] = id end
end
return unfinished

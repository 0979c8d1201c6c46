-- Finds the commands that the caller's ACL does not let a script call.
-- ARGV: words, some of which are commands. Gives: those that are denied.
local denied, keys = {}, { S.meta, S.meta, S.meta, S.meta, S.meta }
for _, word in ipairs(ARGV) do
  -- Redis 8 wants the right number of arguments. Earlier ones take any, and must not be given too few.
  for count = #keys, 0, -1 do
    local is_command, allowed = pcall(redis.acl_check_cmd, word, unpack(keys, 1, count))
    if is_command then
      denied[#denied + 1] = not allowed and word or nil
      break
    end
  end
end
return denied

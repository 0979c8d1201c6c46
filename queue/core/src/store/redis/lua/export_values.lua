-- Reads strings and fields of hashes for an export, until the reply is full.
-- ARGV: the token; then for each value its key without the prefix, and its field or ''.
-- Gives: the first of the values. One that does not exist is nothing.
local values, size = {}, 0
for i = 2, #ARGV, 2 do
  local key, field = Base.prefix .. ARGV[i], ARGV[i + 1]
  local value
  if field == '' then value = redis.call('GET', key) else value = redis.call('HGET', key, field) end
  values[i / 2], size = value, size + #(value or '')
  if size >= MAX_BYTES then break end
end
return values

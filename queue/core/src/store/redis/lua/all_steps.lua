-- Reads all of a job's steps but its recording. A job reads them after each wait, so this takes several with each
-- command, and sends them as three strings.
-- ARGV: id; the number of steps that is too many.
-- Gives: the names, joined by '\n'; each value's size in four bytes; the values. Or nothing, if they do not fit.
local AT_A_TIME = 16
local key, too_many = Base.key('steps', ARGV[1]), tonumber(ARGV[2])
if redis.call('HLEN', key) > too_many then return false end
local names, count = redis.call('HKEYS', key), 0
for _, name in ipairs(names) do
  if string.byte(name) > 1 then count, names[count + 1] = count + 1, name end
end
if count == too_many then return false end
local all_sizes, all_values, bytes = {}, {}, 0
for first = 1, count, AT_A_TIME do
  local values, sizes = redis.call('HMGET', key, unpack(names, first, math.min(first + AT_A_TIME - 1, count))), {}
  for n = 1, #values do bytes, sizes[n] = bytes + #values[n], #values[n] end
  if bytes >= MAX_BYTES then return false end
  table.insert(all_sizes, struct.pack(string.rep('>I4', #sizes), unpack(sizes)))
  table.insert(all_values, table.concat(values))
end
return { table.concat(names, '\n', 1, count), table.concat(all_sizes), table.concat(all_values) }

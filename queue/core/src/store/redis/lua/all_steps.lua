-- Reads all of a job's steps but its recording.
-- ARGV: id; the number of steps that is too many. Gives: each name and value, or nothing if they do not fit in a reply.
local key, too_many, steps, count, bytes = Base.key('steps', ARGV[1]), tonumber(ARGV[2]), {}, 0, 0
if redis.call('HLEN', key) > too_many then return false end
for _, name in ipairs(redis.call('HKEYS', key)) do
  if string.byte(name) > 1 then
    local value = redis.call('HGET', key, name)
    count, bytes = count + 1, bytes + #value
    if count == too_many or bytes >= MAX_BYTES then return false end
    steps[2 * count - 1], steps[2 * count] = name, value
  end
end
return steps

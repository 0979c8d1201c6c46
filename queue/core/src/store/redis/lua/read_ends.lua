-- Reads the ends that a wait has collected for a job, until the reply is full.
-- ARGV: id; the wait's key; the index of the first. Gives: the ends.
local key, wait, first, ends, bytes = Base.key('steps', ARGV[1]), ARGV[2], tonumber(ARGV[3]), {}, 0
for n = 1, MAX_JOBS do
  local its_end = redis.call('HGET', key, Steps.end_name(wait, first + n - 1))
  if not its_end then break end
  ends[n], bytes = its_end, bytes + #its_end
  if bytes >= MAX_BYTES then break end
end
return ends

-- Lists the jobs in some tenants' linked lists for an export. lib/lines.lua says what an entry holds.
-- ARGV: the token; and for each list the job to go on from, and its tail.
-- Gives: ids; how many lists it has finished; and, if that is not all, the job to go on from.
local ids = {}
for list = 0, (#ARGV - 1) / 2 - 1 do
  local id, tail = ARGV[2 * list + 2], ARGV[2 * list + 3]
  while id do
    if #ids == MAX_JOBS then return { ids, list, id } end
    ids[#ids + 1] = id
    id = id ~= tail and select(2, struct.unpack('ss', redis.call('HGET', Q.tenant_jobs, id)))
  end
end
return { ids, (#ARGV - 1) / 2, false }

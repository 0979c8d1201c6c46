-- Lists the jobs in some tenants' lists for an export. lib/chunks.lua describes those.
-- ARGV: the token; the chunk of the first tenant to go on from; and the tenants' names.
-- Gives: ids; how many tenants it has finished; and the chunk of the next one to go on from.
local from, names = tonumber(ARGV[2]), { unpack(ARGV, 3) }
local tenants, ids, steps = Tenants.fetch(names), {}, 0
for n, name in ipairs(names) do
  local tenant = tenants[name]
  for number = math.max(from, tenant.first_chunk), math.ceil(tenant.appended / Chunks.SIZE) - 1 do
    if steps >= MAX_JOBS or #ids + Chunks.SIZE > MAX_JOBS then return { ids, n - 1, number } end
    if number == tenant.first_chunk then
      Chunks.list(tenant.jobs, tenant.offset, ids)
    else
      Chunks.list(redis.call('HGET', Q.line_chunks, Chunks.field(name, number)) or '', 1, ids)
    end
    steps = steps + 1
  end
  from = 0
end
return { ids, #names, 0 }

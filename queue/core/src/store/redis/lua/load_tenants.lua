-- Reads tenants.
-- ARGV: their names.
-- Gives: now; and for each its state and its next jobs of a raised, the default and a lowered priority, or nothing.
local function first_sorted(name, from, to)
  local prefix = name .. '\0'
  local entry = redis.call('ZRANGEBYLEX', Q.lines, '[' .. prefix .. from, '(' .. prefix .. to, 'LIMIT', 0, 1)[1]
  return entry and Positions.id_of(entry) or ''
end

local function first_of_default_class(tenant)
  local at_front = first_sorted(tenant.name, 'i', 'j')
  return at_front ~= '' and at_front or Chunks.list(tenant.jobs, tenant.offset, {})[1] or ''
end

local found = Base.each('HMGET', Q.tenants, ARGV)
for n, name in ipairs(ARGV) do
  local tenant = found[n] and Tenants.decode(name, found[n])
  found[n] = tenant
    and { found[n], { first_sorted(name, 'h', 'i'), first_of_default_class(tenant), first_sorted(name, 'l', 'm') } }
end
return { Base.now, found }

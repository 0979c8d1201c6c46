-- Applies what an operator does to a tenant.
-- ARGV: its name; and then pairs of a control, as lib/tenants.lua names them, and its value. A `paused_until` that
--       starts with '+' counts from now.
local changes = {}
for n = 2, #ARGV, 2 do
  local name, value = ARGV[n], ARGV[n + 1]
  changes[name] = name == 'rate' and value or tonumber(value) + (Base.starts(value, '+') and Base.now or 0)
end
Tenants.set_controls(Tenants.get(ARGV[1]), changes)
Tenants.save()
Positions.must_notify = Positions.counts:number('total') > 0
Positions.save()

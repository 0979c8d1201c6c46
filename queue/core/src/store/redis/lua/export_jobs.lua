-- Reads jobs for an export, until the reply is full.
-- ARGV: the token, then ids.
-- Gives: for each job its record, status and position; its wait's link; the slot of its unique key, with that slot's
--        value; and its entries in `S.index`, `Q.expiring` and `Q.debounces`.
local ids, read = { unpack(ARGV, 2) }, { pages = {}, records = {}, statuses = {}, room = MAX_BYTES }
ids = { unpack(ids, 1, Records.read(ids, read)) }
local function fields(key)
  return Base.each('HMGET', key, ids)
end
local positions, entries, links, slots = fields(Q.positions), fields(S.index), fields(S.awaited), fields(Q.unique_keys)
local expiries, debounces, jobs = fields(Q.expiring), fields(Q.debounces), {}
for n = 1, #ids do
  local unique = slots[n] and redis.call('HGET', Q.uniques, slots[n])
  local flow = { entries[n], expiries[n], debounces[n] }
  jobs[n] = { read.records[n], read.statuses[n], positions[n], links[n], slots[n], unique, flow }
end
return jobs

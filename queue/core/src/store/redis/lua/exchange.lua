-- Settles the jobs that a pool has finished, makes due jobs ready, and claims more.
-- ARGV: member, partition, sequence; the leader's term and member, or '' twice; how many jobs to claim or '',
--       the tasks whose parked jobs to claim, an exclusive job to claim or ''; the rate's period or '';
--       `per_tenant` as limits (see lib/tenants.lua) or ''; the size of a turn; the index of the first settlement;
--       all effects; all settlements.
-- Gives: now, and whether follow-ups were staged, and then three lists.
--   settled: refused ids; conflicted ids; deferred ids
--   claimed: ids, one a line; their records; their statuses, up to the last that has one; whether the claim took all
--            there was; whether it took all parked jobs of its tasks; microseconds until the rate allows more;
--            their expiries, unless no job of the queue has one
--   queue:   milliseconds until a job is due; the first exclusive job; the running jobs that an operator has cancelled;
--            the version of its parked jobs; how many jobs are finished; how many are dead and halt no group
local member, partition, sequence, term, leader, count, tasks, exclusive, rate_period, per_tenant, turn_size, first =
  unpack(ARGV, 1, 12)
local refusal = Leases.refuse(member, partition, sequence, true)
if refusal then return refusal end

Positions.counts:fetch({ 'signalled', 'ready_stale', 'succeeded', 'cancelled', 'done_pushed', 'parked_version',
  'per_tenant', 'turns' })
Tenants.set_per_tenant(per_tenant)
local refused, conflicted, deferred = Settle.all(member, tonumber(first), Effects.commit)
local any_delayed = Due.promote()
local has_staged = Effects.store_follow_ups()
Positions.flush()
Tenants.wake()

local function claim(max_units)
  return Claim.up_to(tonumber(count), tasks, max_units, tonumber(turn_size))
end

local taken, throttled = {}, false
if term == '' or Cluster.passes_fence(term, leader) then
  if count ~= '' and rate_period ~= '' then
    taken, throttled = Rate.within(partition, tonumber(rate_period), claim)
  elseif count ~= '' then
    taken = claim()
  end
  if exclusive ~= '' then Claim.exclusive(exclusive) end
  Claim.hold(member, partition)
end
local expiries, exhausted = Flow.claimed(Claim.ids), taken.exhausted and not has_staged
Uniques.save()
Waits.save()
Groups.save()
Flow.save()
Positions.save(exhausted)

local soonest_job = (any_delayed or Positions.delayed) and Due.soonest()
local next_due = math.min(soonest_job or math.huge, Tenants.next_wake() or math.huge)
local statuses = Claim.statuses
-- Most jobs have no status yet, and a shorter reply is quicker to send.
for n = #statuses, 1, -1 do
  if statuses[n] then break end
  statuses[n] = nil
end
return {
  Base.now,
  has_staged and 1 or 0,
  { refused, conflicted, deferred },
  { table.concat(Claim.ids, '\n'), Claim.records, statuses, exhausted and 1 or 0, taken.took_all_parked and 1 or 0,
    throttled, expiries },
  {
    next_due < math.huge and next_due,
    Claim.first_exclusive(),
    redis.call('SMEMBERS', Q.cancel_requested),
    redis.call('EXISTS', Q.parked) == 1 and Positions.counts:number('parked_version') or 0,
    Positions.counts:number('succeeded') + Positions.counts:number('cancelled'),
    redis.call('ZCARD', Q.dead),
  },
}

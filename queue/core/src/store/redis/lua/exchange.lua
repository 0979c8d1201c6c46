-- Settles the jobs that a pool has finished, makes due jobs ready, and claims more.
-- Keys: shard, queue, K.sequences.
-- ARGV: queue, member, partition, sequence; the leader's term and member, or '' twice; how many jobs to claim or '',
--       the tasks whose parked jobs to claim, an exclusive job to claim or ''; the rate's period or '', and its slack;
--       the index of the first settlement; all effects; all settlements.
-- Gives: now; refused ids; conflicted ids; claimed ids, one a line; their records; their statuses, up to the last that
--        has one; whether the claim took all there was; microseconds until the rate allows more; milliseconds until a
--        job is due; the first exclusive job; the running jobs that an operator has cancelled.
local queue, member, partition, sequence, term, leader, count, tasks, exclusive, rate_period, slack, first =
  unpack(ARGV, 1, 12)
local refusal = Leases.refuse(member, partition, queue, sequence, true)
if refusal then return refusal end

Positions.counts:fetch({ 'largest', 'signalled', 'ready_stale', 'succeeded', 'done_pushed' })
local refused, conflicted = Settle.all(member, tonumber(first), Effects.commit)
local any_delayed = Due.promote()
Effects.store_follow_ups(queue)
Positions.flush()

local function claim(most)
  local all = Claim.up_to(most, tasks)
  return #Claim.ids, all
end

local exhausted, throttled = false, false
if term == '' or Cluster.passes_fence(term, leader) then
  if count ~= '' and rate_period ~= '' then
    exhausted, throttled = Rate.within(partition, tonumber(rate_period), tonumber(slack), tonumber(count), claim)
  elseif count ~= '' then
    exhausted = select(2, claim(tonumber(count)))
  end
  if exclusive ~= '' then Claim.exclusive(exclusive) end
  Claim.hold(member, partition)
end
-- Once no job is left to claim, the size of the largest record starts again from nothing.
if exhausted and Positions.counts:get('largest')
  and redis.call('EXISTS', Q.claimed, Q.positions, Q.links, Q.classes, Q.parked, Q.scheduled, Q.retrying) == 0 then
  Positions.counts:set('largest', false)
end
Uniques.save()
Waits.save()
Groups.save()
Positions.save(queue, exhausted)

local first_exclusive = redis.call('ZRANGEBYLEX', Q.classes, '[x', '+', 'LIMIT', 0, 1)[1]
local statuses = Base.each('HMGET', S.status, Claim.ids)
-- Most jobs have no status yet, and a shorter reply is quicker to send.
for n = #statuses, 1, -1 do
  if statuses[n] then break end
  statuses[n] = nil
end
return {
  Base.now,
  refused,
  conflicted,
  table.concat(Claim.ids, '\n'),
  Base.each('HMGET', S.jobs, Claim.ids),
  statuses,
  exhausted and 1 or 0,
  throttled,
  (any_delayed or Positions.delayed or false) and Due.soonest(),
  first_exclusive and Positions.id_of(first_exclusive) or false,
  redis.call('SMEMBERS', Q.cancel_requested),
}

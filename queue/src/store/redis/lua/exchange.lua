-- Settles what a pool has finished, moves due jobs, and claims more.
-- Keys: shard, queue, K.sequences.
-- ARGV: queue, member, partition, sequence, the leader's term and member or '', how many to claim,
--       the tasks whose parked jobs to claim, how many followers, a job to claim alone or '', the pace or ''
--       and its slack, where the settlements start, their effects, then the settlements.
-- Gives: now, refused ids, conflicted ids, claimed ids (one a line), their records, their statuses up to the last
--        that has one, what each follower follows,
--        whether the claim took all, microseconds until the pace allows more, milliseconds until a job is due,
--        the first job that runs alone, cancelled running jobs.
local queue, member, partition, sequence, term, leader, count, tasks, followers, alone, pace, slack, first =
  unpack(ARGV, 1, 13)
local refusal = Leases.refuse(member, partition, queue, sequence, true)
if refusal then return refusal end

Lines.counts:fetch({ 'largest', 'signalled', 'ready_stale', 'succeeded', 'done_pushed' })
local refused, conflicted = Settle.all(member, tonumber(first), Effects.commit)
local any_delayed = Due.promote()
Effects.follow(queue)
Lines.flush()

local function claim(most)
  local all = Claim.up_to(most, tasks)
  Claim.followers(tonumber(followers))
  return #Claim.ids, all
end

local exhausted, throttled = false, false
if term == '' or Board.admits(term, leader) then
  if count ~= '' and pace ~= '' then
    exhausted, throttled = Pace.within(partition, tonumber(pace), tonumber(slack), tonumber(count), claim)
  elseif count ~= '' then
    exhausted = select(2, claim(tonumber(count)))
  end
  if alone ~= '' then Claim.alone(alone) end
  Claim.hold(member, partition)
end
if exhausted and Lines.counts:get('largest')
  and redis.call('EXISTS', Q.held, Q.seats, Q.links, Q.lanes, Q.parked, Q.scheduled, Q.retrying) == 0 then
  Lines.counts:set('largest', false)
end
Uniques.save()
Waits.save()
Groups.save()
Lines.save(queue, exhausted)

local first_alone = redis.call('ZRANGEBYLEX', Q.lanes, '[x', '+', 'LIMIT', 0, 1)[1]
local statuses = Base.each('HMGET', S.status, Claim.ids)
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
  Claim.after,
  exhausted and 1 or 0,
  throttled,
  (any_delayed or Lines.delayed or false) and Due.soonest(),
  first_alone and Lines.id_of(first_alone) or false,
  redis.call('SMEMBERS', Q.doomed),
}

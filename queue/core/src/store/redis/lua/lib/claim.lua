-- Chooses the jobs of a claim, and records who holds them.
-- `room` is how many more bytes the reply takes. `Records.read` fills the three lists after `ids`.
local Claim = { ids = {}, pages = {}, records = {}, statuses = {}, room = MAX_BYTES }

do
  local ids = Claim.ids

  -- Adds the first of `candidates` to the claim, as many as fit in the reply. Gives how many.
  local function take(candidates, numbers)
    local count = Records.read(candidates, Claim, numbers)
    for n = 1, count do ids[n] = candidates[n] end
    return count
  end

  -- Takes jobs with no tenant all at once, for a claim that has no turns or costs to count.
  local function take_in_order(count, tasks)
    local search = Untenanted.find(count, tasks)
    local taken = take(search.ids)
    local exhausted = search.is_all and Claim.room > 0
    Untenanted.take(search, taken)
    return { units = 0, exhausted = exhausted, took_all_parked = exhausted or taken > search.up_to_parked }
  end

  -- Claims at most `count` jobs: ready ones, and the parked ones of `tasks`. `max_units` is set if the partition has a
  -- rate. Gives a table as `Deal.run` does.
  function Claim.up_to(count, tasks, max_units, turn_size)
    local unparked_tenants, has_unparked_all = Untenanted.unpark_tenants_jobs(tasks)
    local taken
    Tenants.place()
    local turns = Tenants.have_turns() and Tenants.turns()
    if turns and turns.active == 0 then Tenants.clear_ring() end
    if max_units or turns and (turns.active > 0 or turns.plugins_throttled_until > Base.now) then
      taken = Deal.run(math.min(count, MAX_JOBS), max_units or math.huge, turn_size, tasks, unparked_tenants)
      Claim.room = math.huge
      take(taken.ids, taken.numbers)
    else
      taken = take_in_order(count, tasks)
    end
    taken.exhausted = taken.exhausted and has_unparked_all
    taken.took_all_parked = taken.took_all_parked and has_unparked_all
    return taken
  end

  -- Claims one job, if it is ready and in an exclusive class, and its tenant is not paused.
  function Claim.exclusive(id)
    if Base.starts(Positions.by_id:get(id), 'qx') and not Lines.is_paused(id) then
      Positions.remove(id)
      Lines.claim_exclusive(id)
      take({ id })
    end
  end

  -- The first such job, or false.
  function Claim.first_exclusive()
    local entry = redis.call('ZRANGEBYLEX', Q.classes, '[x', '+', 'LIMIT', 0, 1)[1]
    while entry and Lines.is_paused(Positions.id_of(entry)) do
      entry = redis.call('ZRANGEBYLEX', Q.classes, '(' .. entry, '+', 'LIMIT', 0, 1)[1]
    end
    return entry and Positions.id_of(entry) or false
  end

  -- Records who holds the claimed jobs, their pages, and since when. The value is padded to 65 bytes, because Redis
  -- keeps a hash of shorter values as a list, which each look-up has to walk.
  function Claim.hold(member, partition)
    local now, fields, pages, holds = Base.digits(Base.now), {}, Claim.pages, {}
    for n = 1, #ids do
      local hold = holds[pages[n]]
      if not hold then
        hold = member .. '\n' .. partition .. '\n' .. Base.digits(pages[n]) .. '\n'
        hold = hold .. string.rep('0', 65 - #hold - #now) .. now
        holds[pages[n]] = hold
      end
      fields[2 * n - 1], fields[2 * n] = ids[n], hold
    end
    Base.each('HSET', Q.claimed, fields)
  end
end

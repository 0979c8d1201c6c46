//! Faults to plant in Redis's scripts, one at a time. The differential test has to notice each.

pub struct Fault {
    pub name: &'static str,
    /// Text of a script, and what replaces it.
    pub right: &'static str,
    pub wrong: &'static str,
}

const fn fault(name: &'static str, right: &'static str, wrong: &'static str) -> Fault {
    Fault { name, right, wrong }
}

pub const FAULTS: &[Fault] = &[
    fault(
        "a revoked member exchanges",
        "if not Leases.is_live(member) then return redis.error_reply('REVOKED lease') end",
        "",
    ),
    fault("a repeated request is applied", "if step < 1 then", "if step < 0 then"),
    fault("a revoked feeder enqueues", "if fence ~= '' and not Leases.is_live(fence) then", "if false then"),
    fault("an earlier leader claims", "return term == fence[1] and member == fence[2]", "return true"),
    fault("two leaders share a term", "return term == fence[1] and member == fence[2]", "return term == fence[1]"),
    fault("a member settles another's job", "not page and Base.starts(holder, prefix)", "not page and holder"),
    fault("a live member's jobs are recovered", "if not Leases.is_revoked(member) then return false end", ""),
    fault(
        "a member saves a step of another's job",
        r"Base.starts(redis.call('HGET', Q.claimed, id), member .. '\n')",
        "redis.call('HGET', Q.claimed, id)",
    ),
    fault(
        "a renewed lease is revoked",
        "if redis.call('HGET', S.member_leases, ARGV[i]) == ARGV[i + 1] then",
        "if true then",
    ),
    fault(
        "a swap ignores the revision",
        "if (redis.call('HGET', S.meta, 'revision') or '0') ~= revision then return false end",
        "",
    ),
    fault("the rate allows one job too few", "/ period) + 1", "/ period)"),
    fault("a claim spends none of the rate", "math.ceil(taken.units * period)", "0"),
    fault("a raised rate waits out the old period", "Base.micros), furthest)", "Base.micros), math.huge)"),
    fault(
        "a throttled pool is told to wait too long",
        "spent_until - slack / 2 - Base.micros",
        "spent_until - Base.micros",
    ),
    fault("a tombstone is ignored", "or has_tombstone[n] and task_of(record)", ""),
    fault("a tombstone is never forgotten", "Base.each('ZREM', S.tombstones, members(forget))", ""),
    fault("a tombstone never expires", "fresh[2 * n] = tombstones_expire,", "fresh[2 * n] = '+inf',"),
    fault("a resent request is stored again", "redis.call('GET', key) or store()", "store()"),
    fault(
        "a request is accepted at its expiry",
        "if Base.now >= tonumber(expires) then",
        "if Base.now > tonumber(expires) then",
    ),
    fault("`unique_for` ends with its job", "elseif time and time > Base.now then", "elseif false then"),
    fault(
        "`unique_for` lasts too long",
        "(time > Base.now and not only_live)",
        "(time + 10000 > Base.now and not only_live)",
    ),
    fault("a unique key is free while its job waits", " or Uniques.keys:get(id) == slot)", ")"),
    fault(
        "a group's second job is claimable at once",
        "if not tail then return Positions.push(id, class) end",
        "if true then return Positions.push(id, class) end",
    ),
    fault(
        "a blocked job loses its priority",
        "if class ~= Positions.DEFAULT_CLASS then Positions.by_id:set(id, 'b' .. class) end",
        "",
    ),
    fault("a dead job never halts its group", "finish(id, not halts)", "finish(id, true)"),
    fault("released jobs come back in reverse", "for i = #released, 1, -1 do", "for i = 1, #released do"),
    fault("a released job goes to the back", "released[i][2], true)", "released[i][2], false)"),
    fault(
        "a job is due a millisecond late",
        "string.format('(%012x', Base.now + 1)",
        "string.format('(%012x', Base.now)",
    ),
    fault("a cancelled job is retried", " or cancel_requested and cancel_requested[n] == 1 then", " then"),
    fault("a parked job of an excepted task is claimed", "if not except[task] then", "if true then"),
    fault(
        "a write ignores a conflict",
        "if not State.has_version(read(), (read())) then return 'conflict' end",
        "State.has_version(read(), (read()))",
    ),
    fault("a duplicate follow-up is not counted", "if link ~= '' then Waits.report(link, id, 'u') end", ""),
    fault("an outbox message is applied twice", "if number > delivered then", "if true then"),
    fault("retention deletes a watched job", "if watched[n] then left", "if false then left"),
    fault("a deleted job's steps stay", "if redis.call('EXISTS', S.step_names) == 0 then", "if true then"),
    fault(
        "a retried job keeps its attempts",
        r"Ends.stamp('-', 0) .. '\0\0\0\0\0\0'",
        r"Ends.stamp('-', 0) .. '\0\0\0\1\0\0'",
    ),
    fault("another task under a known id is a duplicate", "is_other = task ~= task_of(record)", "is_other = false"),
    fault("retention forgets a chosen id", "if task and time > Base.now then", "if false then"),
    fault("a job is retried although its unique key is held", "if holder then return holder end", ""),
    fault("a retried job leaves its unique key free", "if unique then Uniques.take(unique, id) end", ""),
    fault("a deleted job keeps its unique key", "if unique then Uniques.forget(unique, id) end", ""),
    fault("a follow-up meets another plugin's unique key", "claim.is_follow_up and is_foreign", "false"),
    fault("a follow-up joins another plugin's group", "if word == '*' or has(list.tags, '*')", "if true"),
    fault("a write ignores a reservation", "then return 'deferred' end", "then end"),
    fault("a reservation outlasts its job", " and Records.claimed_at(id) == tonumber(time) and id", " and id"),
    fault("a conflict is not counted", "string.byte(status, 15) + 1", "string.byte(status, 15)"),
    fault("a recorded start outlasts its claim", "Base.each('SREM', Q.started, settled)", ""),
    fault("retention deletes a job that halts its group", "halts and 'h' or 'd'", "'d'"),
    fault("an empty queue stays listed", "redis.call('SREM', S.queues, Base.queue)", ""),
];

/// These show only with tenants, costs, expiries or debounces.
pub const FLOW_FAULTS: &[Fault] = &[
    fault("a tenant keeps its turn", "math.max(tenant.controls.weight, 1) * turn_size - turns.dealt", "MAX_JOBS"),
    fault("a weight is ignored", "math.max(tenant.controls.weight, 1) * turn_size", "turn_size"),
    fault("a tenant runs one job too many", "running >= concurrency and NEVER", "running > concurrency and NEVER"),
    fault("a turn goes on past the concurrency", "math.min(concurrency - tenant.running,", "math.min(concurrency,"),
    fault("a turn goes on past the rate", "return spent_until > NOW + SLACK", "return false"),
    fault("deleting a dead job ends it again", "if state ~= 'dead' then Flow.forget(id) end", "Flow.forget(id)"),
    fault("a tenant's rate ignores the cost", "spent_until, ceil(cost * period)", "spent_until, ceil(period)"),
    fault("the partition's rate ignores the cost", "units + cost,", "units + 1,"),
    fault(
        "jobs with no tenant get no turn",
        "    Tenants.add_untenanted_entry()\n    Tenants.flush",
        "    Tenants.flush",
    ),
    fault(
        "a stale entry of the ring gives a turn",
        "elseif are_stored and tenant.turn ~=",
        "elseif false and tenant.turn ~=",
    ),
    fault("a new `per_tenant` wakes nobody", "then turns.generation = turns.generation + 1 end", "then end"),
    fault("a shorter throttle wins", "max(tenant.controls.throttled_until, time)", "time"),
    fault("a throttle lasts for more than an hour", "Base.now + tonumber(hold)", "Base.now + tonumber(detail)"),
    fault("a plugin's throttle holds nothing", "if not plugin then", "if true then"),
    fault(
        "a paused tenant's exclusive job is offered",
        "while entry and Lines.is_paused",
        "while false and Lines.is_paused",
    ),
    fault("a parked job keeps its cost", "      Lines.refund(id)", ""),
    fault("a parked job waits for its turn", "ipairs(first) do", "ipairs({}) do"),
    fault("a parked job ignores its tenant's limits", "has_tenant and string.gsub", "false and string.gsub"),
    fault("a suspect gives up its slot", "tenant.running = tenant.running + 1\n      return false", "return false"),
    fault("a released job goes to the back of its line", "DEFAULT_CLASS and not to_front then", "DEFAULT_CLASS then"),
    fault("a snooze leaves the expiry counting", "(code == 'z' or code == 'w') and", "code == 'w' and"),
    fault("a retry leaves the expiry suspended", "code == 'r' and time or ", ""),
    fault("an operator's retry keeps the expiry", "if action == 'r' then Expiry.clear(id) end", ""),
    fault("a running job stays in the index of expiries", "if found[n] then indexed[id] = false end", ""),
    fault("a claimed job takes an update", "if Debounce.jobs:in_use() then Debounce.forget(ids) end", ""),
    fault("another tenant's job takes an update", " and (Lines.tenant_of(id) or '') == flow.tenant", ""),
    fault("`debounce_max` is ignored", "math.min(wanted, latest)", "wanted"),
    fault("an update leaves the payload", "updates[id] = record", ""),
    fault("a successor is never scheduled", "if due and waits_for_key(id) then", "if false then"),
];

/// These show only with signals, calls or run-time schedules.
pub const WORKFLOW_FAULTS: &[Fault] = &[
    fault("a wait misses a signal that came before it", "awaited) > 0 and Base.now", "awaited) < 0 and Base.now"),
    fault("any signal wakes a job", "awaited[id] == name and ", ""),
    fault("a signal's key is ignored", "if mailbox.keys[key] then return 'duplicate' end", ""),
    fault("signals of two names share an order", "' .. (mailbox.by_name[name] or 0) .. '", "' .. mailbox.count .. '"),
    fault(
        "a cancelled parent starts its children",
        "effects > 0 and not (cancel_requested and",
        "effects > 0 and not (false and",
    ),
    fault("a dead child reports its result", "return code == 's' and result or", "return result or"),
    fault("a retried child does not report again", "if job.caller ~= '' then", "if false then"),
    fault("a schedule is written over another's write", "if version ~= read then return false end", ""),
];

-- Commits what a job did beside its result: its writes to state, and its follow-ups.
--
-- A job's effects are its seniority or '', and then five lists of arguments, each led by its length:
--
--   1. each key that it read, and the version that it found
--   2. each key that it wrote, and the value
--   3. the address and the message for each list of follow-ups for another queue, and for each signal
--   4. if it has a `then` job or waits itself: the wait's key, the number of follow-ups, and the job that waits
--   5. the lists of follow-ups for this queue, as `Insert.list` reads them
--
-- Storing 100,000 follow-ups would keep Redis from all other work for seconds. So lists past the first few thousand
-- jobs are only *staged*: they are put in `Q.staged` as they are, and unstage.lua stores them a few at a time.
local Effects = {}

do
  local committed = {}

  -- Writes the state of the job's effects, which are at ARGV[first]. `settled` has the jobs that this script has
  -- settled so far. Gives 'conflict' or 'deferred' if it may not.
  function Effects.commit(id, first, settled)
    local read = Base.reader(first)
    local seniority = tonumber((read())) or math.huge
    for _ = 1, read() do
      if not State.has_version(read(), (read())) then return 'conflict' end
    end
    local count, at = read()
    for n = 1, count do
      local holder = State.reserved_by(ARGV[at + 2 * n - 1], seniority)
      if holder and holder ~= id and not settled[holder] then return 'deferred' end
    end
    for _ = 1, count do State.write(read(), (read())) end
    committed[#committed + 1] = read
  end

  -- Stores the follow-ups. Call it after the parents have ended, so that a follow-up may have its parent's unique key.
  -- Says whether it has staged any.
  function Effects.store_follow_ups()
    local has_staged = false
    for _, read in ipairs(committed) do
      for _ = 1, read() do Outbox.post(read(), (read())) end
      for _ = 1, read() do Waits.start(read(), tonumber((read())), (read())) end
      for _ = 1, read() do
        local list = read()
        if not Insert.list_if_room(list) then has_staged = redis.call('RPUSH', Q.staged, list) > 0 end
      end
    end
    if has_staged then redis.call('SADD', S.staged_queues, Base.queue) end
    if #committed > 0 then State.save() end
    return has_staged
  end
end

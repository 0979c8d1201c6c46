-- Commits what a job did beside its result: its writes to state, and its follow-ups.
--
-- A job's effects are five lists of arguments, each led by its length:
--
--   1. each key that it read, and the version that it found
--   2. each key that it wrote, and the value
--   3. the address and the message for each list of follow-ups for another queue
--   4. if it has a `then` job: the wait's key, the number of follow-ups, and that job
--   5. the lists of follow-ups for this queue, as `Insert.list` reads them
local Effects = {}

do
  local committed = {}

  -- Writes the state of the effects at ARGV[first], unless a key that they read has changed. Says whether it did.
  function Effects.commit(first)
    local read = Base.reader(first)
    for _ = 1, read() do
      if not State.has_version(read(), (read())) then return false end
    end
    for _ = 1, read() do State.write(read(), (read())) end
    committed[#committed + 1] = read
    return true
  end

  -- Stores the follow-ups. Call it after the parents have ended, so that a follow-up may have its parent's unique key.
  function Effects.store_follow_ups(queue)
    for _, read in ipairs(committed) do
      for _ = 1, read() do Outbox.post(read(), (read())) end
      for _ = 1, read() do Waits.start(read(), tonumber((read())), (read())) end
      for _ = 1, read() do Insert.list(queue, read)() end
    end
    if #committed > 0 then State.save() end
  end
end

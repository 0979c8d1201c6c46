-- Commits what a job did beside its result.
--
-- Its arguments are five lists, each led by its length: keys read, with their versions; keys written,
-- with their values; letters, after their addresses; a wait's key, count and job; batches for this queue.
local Effects = {}

do
  local committed = {}

  -- Writes the state of the effects at ARGV[first], unless a key that they read has changed.
  function Effects.commit(first)
    local read = Base.reader(first)
    for _ = 1, read() do
      if not State.has_version(read(), (read())) then return false end
    end
    for _ = 1, read() do State.write(read(), (read())) end
    committed[#committed + 1] = read
    return true
  end

  -- Stores the follow-ups. Call it once their parents have let go of their groups and unique keys.
  function Effects.follow(queue)
    for _, read in ipairs(committed) do
      for _ = 1, read() do Outbox.post(read(), (read())) end
      for _ = 1, read() do Waits.start(read(), tonumber((read())), (read())) end
      for _ = 1, read() do Intake.batch(queue, read)() end
    end
    if #committed > 0 then State.save() end
  end
end

-- Stores a signal as a step of its job. The job's mailbox has a line for each: its key, its size and its name.
local Signals = { MAILBOX = '\3mailbox' }

do
  -- By id. A script may bring one job a thousand signals, so it reads and writes each mailbox once.
  local mailboxes = {}

  local function note(mailbox, key, size, name)
    mailbox.keys[key], mailbox.by_name[name] = true, (mailbox.by_name[name] or 0) + 1
    mailbox.count, mailbox.bytes = mailbox.count + 1, mailbox.bytes + size
  end

  local function find_mailbox(id)
    local page, place = Records.find_in_queue(id)
    if not page then return nil end
    local stored = Steps.get(id, Signals.MAILBOX)
    local mailbox = {
      task = string.match(redis.call('LINDEX', Base.key('page', page), place), '^[^\n]*'),
      has_ended = string.find(Records.status_head(id, page), '^[sdc]'),
      lines = { stored or '' }, new_steps = { stored and '' or '\n' .. Signals.MAILBOX },
      keys = {}, by_name = {}, count = 0, bytes = 0,
    }
    for key, size, name in string.gmatch(stored or '', '(%x+) (%d+) ([^\n]*)\n') do note(mailbox, key, size, name) end
    mailboxes[id] = mailbox
    return mailbox
  end

  -- Gives 'stored', 'duplicate', 'unknown', 'ended' or 'full'.
  function Signals.receive(id, task, name, key, value)
    local mailbox = mailboxes[id] or find_mailbox(id)
    if not mailbox or mailbox.task ~= task then return 'unknown' end
    if mailbox.keys[key] then return 'duplicate' end
    if mailbox.has_ended then return 'ended' end
    if mailbox.count >= MAX_SIGNALS or mailbox.bytes + #value > MAX_SIGNAL_BYTES then return 'full' end
    local step = '\3signal ' .. (mailbox.by_name[name] or 0) .. ' ' .. name
    note(mailbox, key, #value, name)
    table.insert(mailbox.lines, key .. ' ' .. #value .. ' ' .. name .. '\n')
    table.insert(mailbox.new_steps, '\n' .. step)
    redis.call('HSET', Base.key('steps', id), step, struct.pack('>i8', Base.now) .. value)
    Steps.wake(id, step)
    return 'stored'
  end

  function Signals.save()
    for id, mailbox in pairs(mailboxes) do
      if #mailbox.lines > 1 then
        redis.call('HSET', Base.key('steps', id), Signals.MAILBOX, table.concat(mailbox.lines))
        Steps.list(id, table.concat(mailbox.new_steps))
      end
    end
  end
end

-- Stores a signal as a step of its job. The job's mailbox has a line for each: its key, its size and its name.
local Signals = {}

-- Gives 'stored', 'duplicate', 'unknown', 'ended' or 'full'.
function Signals.receive(id, task, name, key, value)
  local page, place = Records.find_in_queue(id)
  if not (page and Base.starts(redis.call('LINDEX', Base.key('page', page), place), task .. '\n')) then
    return 'unknown'
  end
  local mailbox, count, bytes, index = Steps.get(id, '\3mailbox') or '', 1, #value, 0
  for other_key, size, other_name in string.gmatch(mailbox, '(%x+) (%d+) ([^\n]*)\n') do
    if other_key == key then return 'duplicate' end
    count, bytes, index = count + 1, bytes + size, index + (other_name == name and 1 or 0)
  end
  if string.find(Records.status_head(id, page), '^[sdc]') then return 'ended' end
  if count > MAX_SIGNALS or bytes > MAX_SIGNAL_BYTES then return 'full' end
  Steps.set(id, '\3mailbox', mailbox .. key .. ' ' .. #value .. ' ' .. name .. '\n')
  Steps.deliver(id, '\3signal ' .. index .. ' ' .. name, struct.pack('>i8', Base.now) .. value)
  return 'stored'
end

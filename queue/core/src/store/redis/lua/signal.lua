-- Stores a signal for a job of the queue.
-- ARGV: the job's id and task; the signal's name, key and value. Gives: what `Signals.receive` gives.
local outcome = Signals.receive(unpack(ARGV))
-- A resend writes too. The WAIT that follows covers only this connection's writes, and by way of this one the first.
if outcome == 'duplicate' then Steps.set(ARGV[1], Signals.MAILBOX, Steps.get(ARGV[1], Signals.MAILBOX)) end
Signals.save()
Flow.save()
Positions.save()
return outcome

-- Finds a job's queue.
-- ARGV: id. Gives: the queue, or nothing.
return Records.queue_of(ARGV[1])

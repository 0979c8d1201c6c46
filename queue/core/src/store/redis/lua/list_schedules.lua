-- Lists schedules by name.
-- ARGV: the range of names, as ZRANGEBYLEX takes it. Gives: each name and value.
return Schedules.read(redis.call('ZRANGEBYLEX', S.schedule_names, ARGV[1], ARGV[2], 'LIMIT', 0, MAX_JOBS), 1)

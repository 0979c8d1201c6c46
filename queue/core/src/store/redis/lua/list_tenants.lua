-- Lists some of a queue's tenants.
-- ARGV: a cursor. Gives: now; the next cursor, which is '0' at the end; and each tenant's name and state.
return { Base.now, unpack(redis.call('HSCAN', Q.tenants, ARGV[1], 'COUNT', MAX_JOBS / 2)) }

-- Reads a page of a hash or a sorted set for an export.
-- ARGV: the token; the key without its prefix; a cursor, which starts at 0; about how many entries to read.
-- Gives: the next cursor, or 0; the key's size; each field with its value, or each member with its score.
local key, cursor, count = Base.prefix .. ARGV[2], ARGV[3], tonumber(ARGV[4])
if redis.call('TYPE', key).ok == 'hash' then
  local page = redis.call('HSCAN', key, cursor, 'COUNT', count)
  return { page[1], redis.call('HLEN', key), page[2] }
end
local size, after = redis.call('ZCARD', key), cursor + count
return { after < size and after or 0, size, redis.call('ZRANGE', key, cursor, Base.digits(after - 1), 'WITHSCORES') }

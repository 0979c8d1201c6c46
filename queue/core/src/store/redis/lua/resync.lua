-- Lists the jobs that a pool holds. Its sequence number shuts out any earlier request that is still on its way.
-- ARGV: member, partition, sequence. Gives: ids.
local member, partition, sequence = unpack(ARGV)
return Leases.refuse(member, partition, sequence) or Leases.held(Base.queue, member .. '\n' .. partition .. '\n')

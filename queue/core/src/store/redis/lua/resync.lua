-- Lists the jobs that a pool holds. Its sequence number shuts out any earlier request that is still on its way.
-- Keys: shard, queue, K.sequences. ARGV: queue, member, partition, sequence. Gives: ids.
local queue, member, partition, sequence = unpack(ARGV)
return Leases.refuse(member, partition, queue, sequence) or Leases.held(member .. '\n' .. partition .. '\n')

-- Lists what a pool holds, and shuts out its earlier requests.
-- Keys: shard, queue, K.sequences. ARGV: queue, member, partition, sequence. Gives: ids.
local queue, member, partition, sequence = unpack(ARGV)
return Leases.refuse(member, partition, queue, sequence) or Leases.held(member .. '\n' .. partition .. '\n')

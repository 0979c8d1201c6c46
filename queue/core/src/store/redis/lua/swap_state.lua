-- An operator's change to the cluster's state.
-- ARGV: revision, state, term, leader. Gives: 1 if the state was still at that revision.
if not Cluster.swap(unpack(ARGV)) then return 0 end
Base.notify('c')
return 1

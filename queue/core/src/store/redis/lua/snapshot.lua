-- Reads the members and the cluster's state.
-- Gives: what `Cluster.snapshot` gives.
return Cluster.snapshot()

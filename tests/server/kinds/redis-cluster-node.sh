# A Redis Cluster node that has joined no cluster yet.
load redis

create() { configure 'cluster-enabled yes' "cluster-port $(free_port)"; }

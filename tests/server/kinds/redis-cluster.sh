# A Redis Cluster of three masters, in DIR/node1, DIR/node2 and DIR/node3.
load redis

nodes=(node1 node2 node3)

create() {
    local node
    for node in "${nodes[@]}"; do member redis-cluster-node "$node"; done
    REDISCLI_AUTH=$password prepare redis-cli --cluster-yes --cluster create \
        "$(address node1)" "$(address node2)" "$(address node3)"
}

launch() {
    local node
    for node in "${nodes[@]}"; do
        await "$node to see every slot served" says cluster_state:ok "$node" cluster info
    done
}

url() { echo "redis+cluster://:$password@$(address node1),$(address node2),$(address node3)"; }

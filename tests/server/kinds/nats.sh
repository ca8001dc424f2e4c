# NATS with JetStream. It has no setting to sync each write before version 2.10, so it is the one
# kind that may lose data with the machine; it loses none with the process.

fetch() { from_debian nats-server; }

launch() {
    spawn 'Server is ready' nats-server --addr 127.0.0.1 --port "$port" \
        --user idempotency --pass "$password" --jetstream --store_dir "$dir/data"
}

url() { echo "nats://idempotency:$password@127.0.0.1:$port"; }

# PgBouncer in transaction mode, before every database of a PostgreSQL of its own in DIR/postgres.

# TERM would wait for every client to leave, from version 1.23.
stop_signal=QUIT

fetch() {
    from_debian pgbouncer
    "$self" install postgres
}

create() {
    member postgres postgres
    echo "\"idempotency\" \"$password\"" >"$dir/users.txt"
    cat >"$dir/pgbouncer.ini" <<END
[databases]
* = host=127.0.0.1 port=$(<"$dir/postgres/port")

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $dir/users.txt
admin_users = idempotency
pool_mode = transaction
max_client_conn = 400
default_pool_size = 20
server_idle_timeout = 10
server_login_retry = 1
; sqlx sends this on every connection.
ignore_startup_parameters = extra_float_digits
END
    # Earlier versions do not follow prepared statements across server connections.
    if dpkg --compare-versions "$(pgbouncer --version | awk 'NR == 1 { print $2 }')" ge 1.21; then
        echo 'max_prepared_statements = 200' >>"$dir/pgbouncer.ini"
    fi
}

launch() { spawn 'process up' pgbouncer "$dir/pgbouncer.ini"; }

url() { echo "postgres://idempotency:$password@127.0.0.1:$port/idempotency"; }

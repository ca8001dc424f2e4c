# PostgreSQL that refuses clients without TLS.
load postgres

create() {
    create_cluster scram-sha-256
    issue_certificate
    echo 'hostssl all all 127.0.0.1/32 scram-sha-256' >"$dir/data/pg_hba.conf"
    cat >>"$dir/data/postgresql.conf" <<END
ssl = on
ssl_cert_file = '$dir/server.pem'
ssl_key_file = '$dir/server.key'
END
}

url() {
    echo "postgres://idempotency:$password@127.0.0.1:$port/idempotency?sslmode=verify-full&sslrootcert=$dir/ca.pem"
}

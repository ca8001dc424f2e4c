# Redis that speaks only TLS.
load redis

create() {
    issue_certificate
    configure 'port 0' "tls-port $port" 'tls-auth-clients no' \
        'tls-cert-file server.pem' 'tls-key-file server.key'
}

url() { echo "rediss://:$password@127.0.0.1:$port"; }

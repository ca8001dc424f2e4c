# Writes ca.pem, server.pem and server.key for 127.0.0.1 and localhost into $dir.
issue_certificate() {
    local request=(openssl req -x509 -days 30 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256)
    prepare "${request[@]}" -subj "/CN=Test authority $port" -keyout "$dir/ca.key" -out "$dir/ca.pem"
    prepare "${request[@]}" -subj /CN=localhost -keyout "$dir/server.key" -out "$dir/server.pem" \
        -CA "$dir/ca.pem" -CAkey "$dir/ca.key" \
        -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1
    rm "$dir/ca.key"
}

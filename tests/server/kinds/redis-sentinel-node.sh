# A Sentinel that watches nothing yet.
load redis

create() {
    printf '%s\n' 'bind 127.0.0.1' "port $port" "dir \"$dir\"" "requirepass $password" >"$dir/sentinel.conf"
}

launch() { spawn 'Sentinel ID is' redis-server "$dir/sentinel.conf" --sentinel; }

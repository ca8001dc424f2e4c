# Starts, watches and ends the one process that belongs to $dir.

stop_signal=TERM

# PostgreSQL and PgBouncer refuse to run as root.
drop_root=()
((EUID != 0)) || drop_root=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)

hand_over() { ((EUID != 0)) || chown -R nobody: "$dir"; }

unprivileged() {
    hand_over
    (cd / && "${drop_root[@]}" "$@")
}

# prepare COMMAND...: runs a set-up step, and shows its output only if it fails.
prepare() {
    unprivileged "$@" >"$dir/setup.log" 2>&1 || fail "$(tail "$dir/setup.log")"$'\n'"$1 failed"
}

# Ports are dealt in turn, from below those that the kernel gives to clients, so that nothing takes
# one while its server is starting or is down for a test.
free_port() (
    umask 022
    mkdir -p "$cache"
    exec 9<>"$cache/last-port"
    flock 9
    read -r candidate <&9 || candidate=$((10000 + RANDOM))
    while candidate=$((10000 + (candidate - 9999) % 22000)); do
        grep -qs "^ *[0-9]*: [0-9A-F]*:$(printf %04X "$candidate") " /proc/net/tcp{,6} || break
    done
    echo "$candidate" | tee "$cache/last-port"
)

# await WHAT COMMAND...: repeats the command until it succeeds.
await() {
    local deadline=$((SECONDS + 120))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "gave up waiting for $1 in $dir"
        sleep 0.05
    done
}

# Prints when a live process began, which tells it from a later one with the same id.
birth() {
    local stat fields
    { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return
    read -ra fields <<<"${stat##*) }"
    # A zombie keeps its sockets until its last thread is gone.
    [[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] && echo "${fields[19]}"
}

gone() { ! (birth "$1") >/dev/null; }

running() {
    local born
    [[ -f $dir/pid ]] && read -r pid born <"$dir/pid" && [[ $(birth "$pid") == "$born" ]]
}

# spawn READY COMMAND...: starts the server and waits until it logs READY. Asking the port instead
# could be answered by a stranger.
spawn() {
    [[ ! -f $dir/log ]] || mv "$dir/log" "$dir/log.previous"
    : >"$dir/log"
    hand_over
    (cd "$dir" && exec setsid "${drop_root[@]}" "${@:2}") </dev/null >>"$dir/log" 2>&1 &
    echo "$! $(birth $!)" >"$dir/pid"
    disown
    await "$2" logged "$1"
}

logged() {
    grep -q "$1" "$dir/log" && return
    running || fail "$(tail "$dir/log")"$'\n'"the server exited while starting"
    return 1
}

shut_down() {
    local deadline=$((SECONDS + 30))
    running || return 0
    signal_tree CONT
    kill "-$stop_signal" "$pid"
    while running && ((SECONDS < deadline)); do sleep 0.05; done
    kill_tree
}

# signal_tree SIGNAL: sends it to the server and its children, and leaves their ids in $tree.
signal_tree() {
    tree=()
    running || return 0
    # Frozen first, so that it neither forks again nor reacts to what happens to its children.
    kill -STOP "$pid" 2>/dev/null || return 0
    mapfile -t tree < <(grep -ls "^PPid:.$pid$" /proc/[0-9]*/status | cut -d/ -f3)
    tree+=("$pid")
    kill "-$1" "${tree[@]}" 2>/dev/null || true
}

kill_tree() {
    local victim
    signal_tree KILL
    for victim in "${tree[@]}"; do await "process $victim to end" gone "$victim"; done
}

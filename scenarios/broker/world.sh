#!/bin/sh
# The programs and observers of the broker's scenarios. With no database link they use SQLite.
set -eu
cd "$TRIAL_DIR"
export BROKER_TOKEN=scenario DATABASE_URL="${DB_URL:-sqlite:db}"

query() { sqlite3 -tabs -cmd '.timeout 30000' db "$1"; }

# One line for each byte of each marker, so that anything but `x` or nothing is a finding.
markers() {
    for marker in workspaces/*/marker; do
        [ -s "$marker" ] || continue
        read -r bytes <"$marker" || true
        workspace=${marker#*/}
        while [ -n "$bytes" ]; do
            echo "${bytes%"${bytes#?}"} in ${workspace%/*}"
            bytes=${bytes#?}
        done
    done
}

case $1 in
migrate) exec broker migrate ;;
serve)
    exec broker serve . --listen "127.0.0.1:$PORT" --drain 1s --slack 1s --env TRIAL_DIR,ATMOSTONCE_SCRIPT
    ;;
serve-on-the-clock) # The skipping clock is loaded from the harness's /proc entry, which a PID namespace would hide.
    exec broker serve . --listen "127.0.0.1:$PORT" --drain 1s --slack 1s --no-namespace --env LD_PRELOAD,ATMOSTONCE_CLOCK
    ;;
relay) # Gives the publisher, whose listener comes and goes, an address that a link can point at.
    echo "$PORT" >relay.port
    exec socat "TCP-LISTEN:$PORT,bind=127.0.0.1,reuseaddr,fork,nodelay" "TCP:127.0.0.2:$PORT,nodelay"
    ;;
turn) # turn SESSION [COMMAND]
    publisher=127.0.0.1:0
    if [ -e relay.port ]; then publisher=127.0.0.2:$(cat relay.port); fi
    exec broker turn "$2" t --publisher "$publisher" -c "${3:-printf x >>marker; echo output}"
    ;;
produce) # Runs as the command, in its workspace. Random bytes are mostly invalid UTF-8.
    cd workspaces/w1
    printf x >>marker
    { head -c 104857593 /dev/urandom; printf 'THE END'; } | tee stdout
    head -c 3000000 /dev/urandom | tee stderr >&2
    ;;
await-chunk) # Runs as the command. It ends only once a whole chunk of its output has been published.
    printf x >>workspaces/w1/marker
    head -c 1048576 /dev/zero
    until [ "$(query 'select count(*) from chunks')" = 1 ]; do sleep 0.05; done
    ;;
read-back)
    for stream in stdout stderr; do
        broker read w1 t 1 $stream >copy
        cmp copy workspaces/w1/$stream
        broker read w1 t 1 | grep -q "$(sha256sum <copy | cut -d ' ' -f 1)"
    done
    touch read-back
    ;;
markers) markers ;;
effects)
    markers
    query "select 'admit ' || session_id from history"
    ;;
claims) query "select 'x in ' || session_id, status from history" ;;
ended) # ended COUNT STATUS,...: that many calls were admitted, each with one of these statuses
    found=$(query "select count(*) from history where instr('$3', status)")
    [ "$found" = "$2" ] || { query "select session_id, status from history" >&2; exit 1; }
    ;;
esac

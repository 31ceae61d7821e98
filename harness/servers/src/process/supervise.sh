#!/bin/sh
# The first process of a server's container. Its arguments are the image's own entry point and command.
# SIGUSR1 kills the server and starts it again. The container lives on, and so do its port and its tmpfs.

# Prints the ids of the children of process $1.
children() {
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        rest=${line##*) ? }
        [ "${rest%% *}" != "$1" ] || echo "${line%% *}"
    done 2>/dev/null
}

kills=0
trap 'again=1' USR1
trap 'exit 0' INT TERM
while :; do
    again=
    "$@" &
    server=$!
    wait "$server"
    status=$?
    [ -n "$again" ] || exit "$status"

    # Stopped first, so that it neither forks nor sees its children die.
    kill -STOP "$server"
    doomed="$(children "$server") $server"
    for id in $doomed; do kill -KILL "$id"; done
    for id in $doomed; do
        while [ -e "/proc/$id" ]; do sleep 0.01; done
    done
    kills=$((kills + 1))
    echo "atmostonce: killed the server ($kills)" >&2
done

#!/bin/sh
# What the scenarios in this folder do besides running `runs` itself.
set -eu

case $1 in
prepare)
    # Leaves the database migrated, with the source allowed and the run "a" claimed, through a store of its own.
    folder=$(mktemp -d)
    mkfifo "$folder/said"
    runs store --port 0 --database "${DATABASE_URL:-sqlite:$TRIAL_DIR/runs.db}" 2>"$folder/said" &
    store=$!
    trap 'kill "$store"; wait "$store"; rm -r "$folder"' EXIT
    read -r _ _ _ STORE_URL <"$folder/said"
    export STORE_URL
    runs allow inbox
    runs claim a --source inbox --owner worker --journal sqlite::memory:
    ;;
rows)
    python3 -I -S -c '
import sqlite3, sys
for _ in sqlite3.connect(sys.argv[1]).execute("select 1 from run_entries"):
    print("row")' "$TRIAL_DIR/runs.db"
    ;;
esac

#!/bin/sh
# Charges order 42 through the ledger. `recover` asks again, and then looks the charge up if it is unknown.
set -u
: "${LEDGER_DATABASE_URL:=sqlite:$TRIAL_DIR/ledger.db}"
export LEDGER_DATABASE_URL

charge() {
    if [ -n "${MCP_URL:-}" ]; then
        exec ledger call "charge 42" "$MCP_URL/mcp" --tool charge --data '{"order": 42}'
    fi
    exec ledger call "charge 42" "$API_URL/v1/charges" --data '{"order": 42}'
}

look_up() {
    if [ -n "${MCP_URL:-}" ]; then
        exec ledger reconcile "charge 42" "$MCP_URL/mcp" --resource charge://42 --expect /order=42
    fi
    exec ledger reconcile "charge 42" "$API_URL/v1/charges/42" --expect /order=42
}

case $1 in
call) charge ;;
recover)
    (charge)
    status=$?
    [ "$status" = 3 ] && look_up
    exit "$status"
    ;;
claims)
    ledger show "charge 42" 2>/dev/null | sed -n 's/.*"state":"\([a-z]*\)".*/charge 42	\1/p'
    ;;
esac

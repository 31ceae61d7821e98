#!/bin/sh
# The handler: `handle.sh EXIT_CODE [NAME]`. It notes its run under that name, or else under its task's text.
read -r text
echo "${2:-$text}" >>"$TRIAL_DIR/runs"
echo answer
exit "$1"

#!/bin/sh
# Usage: retrain.sh FOLDER FILE... [flags of `kni train`]
# Archives new events in FOLDER, trains on them and the files, and publishes the result.
# CANARY_PERCENT publishes it as a canary. ONLY_FIRST does nothing if a release is live.
# HOLD_BACK_HOURS keeps the latest rows out of training, to compare with the live release on them.
# CONTINUE goes on from the last run's bundle.
set -eu
folder=$1
shift
# A text model, and what it has encoded, last from one run to the next.
export HF_HOME="${HF_HOME:-$folder/huggingface}"

# A CronJob keeps its own runs apart, but not from the first run or one started by hand.
exec 9>"$folder/lock"
flock 9

releases=$(kni releases list --json)
case $releases in
  *'"live"'*)
    if [ "${ONLY_FIRST:-}" ]; then
      echo "A release is live already."
      exit
    fi
    ;;
  *) CANARY_PERCENT='' HOLD_BACK_HOURS='' ;; # Both need a live release.
esac

if [ "${CONTINUE:-}" ] && [ -d "$folder/bundle" ]; then
  set -- --from "$folder/bundle" "$@"
fi

kni events archive "$folder/events"
kni train ${HOLD_BACK_HOURS:+--hold-back "$HOLD_BACK_HOURS"} "$@" "$folder/events" --out "$folder/bundle"
kni publish "$folder/bundle" ${CANARY_PERCENT:+--canary "$CANARY_PERCENT"}

# shellcheck shell=sh
# Leaves the GPU alone, loads it, pauses that load, and at last makes the driver log an error.
if [ -n "$OWN_VM" ]; then
  fact disk-device "$(df -P "$MAYFLY_CHECKPOINT_DIR" | awk 'NR == 2 { print $1 }')"
  sleep "$IDLE_SECONDS"

  python3 -c "$CUDA_PROGRAM" load &
  load=$!
  sleep 20
  if kill -STOP "$load"; then
    sleep 2
    kill -CONT "$load"
    if wait "$load"; then fact after-pause finished; else fact after-pause failed; fi
  fi

  python3 -c "$CUDA_PROGRAM" fault || true
fi
fact finished yes
await_signal

# shellcheck shell=sh
# The first attempt fails, so that the second must be ordered through the VM's metadata.
[ "$MAYFLY_ATTEMPT" != 1 ] || exit 7

fact disk-gb "$(gigabytes "$MAYFLY_CHECKPOINT_DIR")"
fact shm-gb "$(gigabytes /dev/shm)"
await_signal

# shellcheck shell=sh
if [ -n "$OWN_VM" ]; then
  listing=$(nvidia-smi -L 2>&1) || echo "$listing"
  fact gpus "$(echo "$listing" | grep -c '^GPU ')"
  fact slices "$(echo "$listing" | grep -c '^ *MIG ')"
fi
fact finished yes
await_signal

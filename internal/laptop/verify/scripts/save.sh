# shellcheck shell=sh
# Saves once, and again when it is told to stop. The next attempt says which save it was given.
if [ -n "$MAYFLY_RESUME_FROM" ]; then
  fact resumed-from "$(cat "$MAYFLY_RESUME_FROM/state")"
  exit
fi

save() {
  mkdir "$MAYFLY_CHECKPOINT_DIR/$1"
  echo "$1" >"$MAYFLY_CHECKPOINT_DIR/$1/state"
  touch "$MAYFLY_CHECKPOINT_DIR/$1/.mayfly-commit"
}

trap 'sleep "$SAVE_SECONDS"; save last; exit' TERM
save first
await_signal

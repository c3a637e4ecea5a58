# shellcheck shell=sh
# The files are on the disk, and still in memory, before the clock starts. So it is the network that is timed.
mkdir "$TMPDIR/large"
for shard in 1 2 3 4 5 6 7 8; do
  head -c "$SHARD_BYTES" /dev/urandom >"$TMPDIR/large/$shard" &
done
wait
[ -z "$OWN_VM" ] || sync

mv "$TMPDIR/large" "$MAYFLY_CHECKPOINT_DIR/"
cd "$MAYFLY_CHECKPOINT_DIR/large" || exit
touch ./* .mayfly-commit
until [ -e .mayfly-saved ]; do sleep 1; done

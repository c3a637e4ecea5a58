# shellcheck shell=sh
# What every job of "mayfly verify" starts with. It also runs in containers that have no bash.
# OWN_VM is empty on the local cloud, whose VMs share the user's machine.

# fact NAME VALUE tells verify, through the job's log, what the VM has found.
fact() { echo "fact $1 $2"; }

# gigabytes prints the size of the file system that holds a path.
gigabytes() { df -Pk "$1" 2>/dev/null | awk 'NR == 2 { print int($2 / 1048576) }'; }

await_signal() {
  sleep 3600 &
  wait
}

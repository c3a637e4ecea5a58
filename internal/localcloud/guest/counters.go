package guest

import (
	"errors"
	"os"
	"path/filepath"
)

// countersDir stands in for /proc. The machine's own counters are those of its user, and of every other VM.
const countersDir = "counters"

// writeCounters gives a VM a CPU and a network card on which nothing ever happens.
func writeCounters(dir string) error {
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "net"), 0o700),
		os.WriteFile(filepath.Join(dir, "stat"), []byte("cpu 0 0 0 0\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "net", "dev"), []byte("eth0: 0 0 0 0 0 0 0 0 0\n"), 0o600),
	)
}

package protocol

import (
	"fmt"
	"strings"
	"time"
)

// WaiterPrefix holds an empty object for each job that waits for one, in the control bucket.
func WaiterPrefix(awaited Key) string { return "waiters/" + string(awaited) + "/" }

// LedgerName holds the admission.Ledger, in the control bucket.
const LedgerName = "admission.json"

// BellPrefix holds an empty object for each job whose request the ledger has yet to take in.
const BellPrefix = "queue/"

// BellName sorts by time.
func BellName(key Key, at time.Time) string {
	return fmt.Sprintf("%s%014d-%s", BellPrefix, at.UnixMilli(), key)
}

// RungBy returns the job that a bell stands for.
func RungBy(name string) Key { return Key(name[strings.LastIndexByte(name, '-')+1:]) }

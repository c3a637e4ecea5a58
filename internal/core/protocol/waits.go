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

// QueueNotePrefix holds an empty object for each job whose request the ledger has yet to take in.
const QueueNotePrefix = "queue/"

// QueueNoteName sorts by time.
func QueueNoteName(key Key, at time.Time) string {
	return fmt.Sprintf("%s%014d-%s", QueueNotePrefix, at.UnixMilli(), key)
}

// NotedJob returns the job that a queue note stands for.
func NotedJob(name string) Key { return Key(name[strings.LastIndexByte(name, '-')+1:]) }

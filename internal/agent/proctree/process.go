//go:build unix

package proctree

import "cmp"

// process is a row of the system's table of processes.
type process struct {
	pid, parent int
	// born tells it from a later process with the same number. A higher value is later.
	born   uint64
	zombie bool
	// ending means that it has begun to exit, and failed that a zombie's status is not zero.
	ending, failed bool
}

// byAge puts the oldest first, and so parents before their children.
func byAge(a, b process) int { return cmp.Or(cmp.Compare(a.born, b.born), cmp.Compare(a.pid, b.pid)) }

// table holds processes by their numbers.
type table map[int]process

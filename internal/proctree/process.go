//go:build unix

package proctree

// process is a row of the system's table of processes.
type process struct {
	pid, parent int
	// born tells it from a later process with the same number. A higher value is later.
	born   uint64
	zombie bool
}

// table holds processes by their numbers.
type table map[int]process

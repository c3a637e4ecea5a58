// Package system holds small helpers for files and processes, chiefly the calls that Windows lacks.
// No agent or local cloud runs there, but the CLI links both.
package system

// Space is a file system's room.
type Space struct{ Bytes, FreeBytes, Inodes, FreeInodes uint64 }

//go:build !linux

package proctree

// Use reports false, as only Linux tells what a process has read and written.
func (*Tree) Use() (total Use, known bool) { return Use{}, false }

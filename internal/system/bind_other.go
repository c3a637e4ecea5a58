//go:build !linux

package system

import "errors"

// Bind is for a real VM, which runs Linux.
func Bind(string, string) error { return errors.ErrUnsupported }

// Package badinput marks the errors that come from what a user typed or wrote, and not from the cloud.
// Trying again does not help with them, and the CLI gives them an exit status of their own.
package badinput

import (
	"errors"
	"fmt"

	"mayfly.dev/mayfly/internal/core/spec"
)

// Error says what is wrong with the input and, where it can, how to put it right.
type Error string

func (e Error) Error() string { return string(e) }

// Errorf makes an Error.
func Errorf(format string, args ...any) error { return Error(fmt.Sprintf(format, args...)) }

// Is reports whether err blames the input: it holds an Error, or a job's problems.
func Is(err error) bool {
	_, marked := errors.AsType[Error](err)
	_, invalid := errors.AsType[spec.Problems](err)
	return marked || invalid
}

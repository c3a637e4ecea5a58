// Package flags holds the arguments and the kinds of flag that several groups of commands take.
package flags

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Takes checks a command's arguments, and names the ones it wants.
func Takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s needs %s", cmd.Name(), names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("%s does not expect %q", cmd.Name(), args[len(names)])
		default:
			return nil
		}
	}
}

// Duration reads a duration as job files do. Its Value is nil until it is given.
type Duration struct{ Value *spec.Duration }

// Type is what the help shows for the value.
func (d *Duration) Type() string { return "DURATION" }

func (d *Duration) String() string { return show.Optional(d.Value, "") }

// Set reads a duration that is not negative.
func (d *Duration) Set(given string) error {
	d.Value = new(spec.Duration)
	if err := d.Value.UnmarshalText([]byte(given)); err != nil || *d.Value >= 0 {
		return err
	}
	return errors.New("it cannot be negative")
}

package protocol

import (
	"slices"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// Devices says how a VM's GPUs are divided.
type Devices struct {
	Slots int `json:"slots"`
	// Each slot has this many GPUs or, with a Profile, one MIG slice.
	Each    int    `json:"each"`
	Profile string `json:"profile,omitzero"`
}

// Divide shares a machine's GPUs among up to some number of commands, each of which wants one of some choices.
func Divide(machine placement.Machine, wanted spec.GPUs, commands int) Devices {
	fits := func(g spec.GPU) bool {
		return g.Model == machine.GPU && g.Count <= machine.GPUs && (commands > 1 || g.Count == machine.GPUs)
	}
	each := wanted[max(slices.IndexFunc(wanted, fits), 0)]
	return Devices{Slots: max(min(commands, each.Fitting(machine.GPUs)), 1), Each: each.Count, Profile: each.Profile}
}

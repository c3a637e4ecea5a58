package inputs

import (
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/cloud/transfer"
)

// sourceFaults are what can be wrong with the objects that a job names.
var sourceFaults = []error{
	store.ErrNotFound, store.ErrDenied,
	transfer.ErrNotArchive, transfer.ErrUnsafePath, transfer.ErrOverLimit,
	gzip.ErrHeader, gzip.ErrChecksum,
}

// Blame names what could not be had. If another VM would meet the same error, it is the job's fault and ends the job.
func Blame(what string, err error) error {
	_, onDisk := errors.AsType[*os.PathError](err)
	_, inTheWay := errors.AsType[*os.LinkError](err)
	badPath := (onDisk || inTheWay) && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EIO)
	badSource := slices.ContainsFunc(sourceFaults, func(kind error) bool { return errors.Is(err, kind) })
	if badPath || badSource {
		return ending.Unmet("%s: %v", what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}

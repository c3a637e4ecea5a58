package verify

import (
	"strconv"
	"time"
)

// These checks are about what a job finds inside its VM.

// number reads a fact that is one.
func (r Run) number(fact string) (int64, bool) {
	value, err := strconv.ParseInt(r.Facts[fact], 10, 64)
	return value, err == nil
}

// fileSystem asks only for more than the template's disk, as a file system keeps some of its disk for itself.
func fileSystem(e Evidence) Finding {
	plain := e.Runs[shutdownJob].VM
	switch size, known := e.Runs[hangJob].number("disk-gb"); {
	case !known:
		return e.Runs[hangJob].unseen()
	case !plain.Read:
		return plain.unseen()
	case size <= plain.Value.BootDiskGB:
		return failed("with disk: %dGB the job's file system has only %d GB", extraDiskGB, size)
	default:
		return passed("with disk: %dGB the job's file system grew to %d GB", extraDiskGB, size)
	}
}

func sharedMemory(e Evidence) Finding {
	switch size, known := e.Runs[hangJob].number("shm-gb"); {
	case !known:
		return e.Runs[hangJob].unseen()
	case size != shmGB:
		return failed("with shm_size: %dGB, /dev/shm has %d GB", shmGB, size)
	default:
		return passed("/dev/shm has the %d GB that shm_size asked for", shmGB)
	}
}

func shutdown(e Evidence) Finding {
	switch run := e.Runs[shutdownJob]; {
	case run.Disturbed == 0:
		return run.unseen()
	case !run.worked():
		return run.blame()
	case run.Facts["resumed-from"] != "last":
		return failed("the save that began as the VM was deleted was lost, and the job resumed from the one before")
	default:
		return passed("a job saved while its VM was being deleted, and resumed from that save")
	}
}

func idle(e Evidence) Finding {
	run := e.Runs[hangJob]
	switch activity := run.Activity; {
	case activity == nil:
		return run.unseen()
	case activity.Unread:
		return failed("the agent could not read the VM's use of CPU or network, so it would never stop a hung job")
	case time.Duration(activity.Idle) >= paceFor(e.Local).idle:
		return passed("a job that only slept was seen to do nothing for %s", short(time.Duration(activity.Idle)))
	case run.Trouble != "":
		return run.unseen()
	default:
		return failed("a job that only slept was not found idle within %s", idlePatience)
	}
}

func mountIn(name string) func(Evidence) Finding {
	return func(e Evidence) Finding {
		run := e.Runs[name]
		switch {
		case !run.worked():
			return run.blame()
		case len(run.Facts) == 0:
			return run.unseen()
		case run.Facts["mounted"] != "from the first job":
			return failed("reading a file of the mount gave %q", run.Facts["mounted"])
		// The local cloud's mount is a copy, to which root may write.
		case run.Facts["writable"] != "no" && !e.Local:
			return failed("the job could write to its mount")
		case run.Record.Job.Image != "":
			return passed("a job ran in %s, and read a mounted bucket there", run.Record.Job.Image)
		default:
			return passed("a job read a mounted bucket, and could not write to it")
		}
	}
}

package verify

import (
	"time"

	"mayfly.dev/mayfly/internal/core/show"
)

// These checks are about Cloud Storage.

// leastUploadSpeed, in bytes a second, is what a budget allows for when it keeps time for the last save.
const leastUploadSpeed = 500e6

// transfer is a timed upload or download. The zero value was not seen.
type transfer struct {
	bytes int64
	took  time.Duration
}

func (t transfer) speed() float64 { return float64(t.bytes) / t.took.Seconds() }

// uploadOf takes the oldest snapshot, as a later one is a copy within Storage.
func uploadOf(run Run) transfer {
	attempt, _ := run.lastAttempt()
	if attempt == nil || len(attempt.Report.Snapshots) == 0 {
		return transfer{}
	}
	oldest := attempt.Report.Snapshots[len(attempt.Report.Snapshots)-1]
	return transfer{oldest.Bytes, oldest.SavedAt.Sub(oldest.WrittenAt)}
}

func downloadOf(run Run) transfer {
	attempt, _ := run.lastAttempt()
	if attempt == nil {
		return transfer{}
	}
	return transfer{attempt.Report.RestoredFrom.Bytes, time.Duration(attempt.Report.Start.Restore)}
}

func (t transfer) seen() bool { return t.bytes > 0 && t.took > 0 }

func uploadSpeed(e Evidence) Finding {
	switch upload := uploadOf(e.Runs[uploadJob]); {
	case !upload.seen():
		return e.Runs[uploadJob].unseen()
	case upload.speed() < leastUploadSpeed:
		return failed("a checkpoint was stored at %s/s; budgets allow for %s/s", show.Size(int64(upload.speed())), show.Size(leastUploadSpeed))
	default:
		return passed("a checkpoint was stored at %s/s", show.Size(int64(upload.speed())))
	}
}

func compose(e Evidence) Finding {
	switch left := e.Storage.PartsLeft; {
	case !left.Read:
		return left.unseen()
	case left.Value > 0:
		return failed("Storage joined two parts, and kept %d of them", left.Value)
	default:
		return passed("Storage joined two parts and deleted them, and copied the result")
	}
}

func writesTogether(e Evidence) Finding {
	switch throttled := e.Storage.Throttled; {
	case !throttled.Read:
		return throttled.unseen()
	case throttled.Value > 0:
		return failed("Storage answered 429 to %d of %d writes of neighbouring names", throttled.Value, parallelWrites)
	default:
		return passed("Storage took %d writes of neighbouring names at once", parallelWrites)
	}
}

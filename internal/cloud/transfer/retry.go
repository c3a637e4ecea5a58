package transfer

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"github.com/googleapis/gax-go/v2"
)

const (
	firstPause = 100 * time.Millisecond
	maxPause   = 5 * time.Second
)

// Retry calls try until it succeeds, fails with one of the final errors, or has failed for longer than patience.
func Retry(ctx context.Context, patience time.Duration, try func() error, final ...error) error {
	var giveUpAt time.Time
	// There is no jitter: parts end at different times as it is, and a simulation must repeat itself.
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		err := try()
		if err == nil {
			return nil
		}
		if giveUpAt.IsZero() {
			giveUpAt = time.Now().Add(patience)
		}
		for _, kind := range final {
			if errors.Is(err, kind) {
				return err
			}
		}
		if _, onDisk := errors.AsType[*fs.PathError](err); onDisk || time.Now().After(giveUpAt) || gax.Sleep(ctx, pause) != nil {
			return err
		}
		// Once it has lasted, as each of hundreds of streams would log every hiccup.
		if pause == firstPause<<4 {
			slog.Warn("trying again", "error", err)
		}
	}
}

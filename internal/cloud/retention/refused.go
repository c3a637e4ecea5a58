package retention

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// promptAnswer is how long the CLI waits to hear of a refusal, after which it would upload removed code again.
const promptAnswer = 5 * time.Second

// Refused has the sweep delete the code that the CLI uploaded for a job which was turned away, unless a job has it by then.
// Code under a name of the user's own stays, as the corrected event will name it again.
func (j Janitor) Refused(ctx context.Context, code string, publishedAt time.Time) error {
	key, fromCLI := protocol.UploadKey(code)
	if !fromCLI {
		return nil
	}
	at := j.Now()
	if at.Sub(publishedAt) > promptAnswer {
		// Messages are late, so another job with this code may be on its way, and its CLI long gone.
		at = at.Add(lookAgain)
	}
	return store.Touch(ctx, j.Control, protocol.ExpiryName(key, at))
}

package sandbox

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/agent/ending"
	"mayfly.dev/mayfly/internal/cloud/transfer"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	pullPatience = time.Minute
	dockerHub    = "docker.io"
)

// The engines exit alike for every failure, so only their words tell a wrong name from a bad connection.
var (
	rateLimited  = regexp.MustCompile(`(?i)too ?many ?requests|pull rate limit`)
	diskFull     = regexp.MustCompile(`(?i)no space left on device`)
	refusedImage = regexp.MustCompile(`(?i)manifest unknown|not found|does not exist|denied|unauthorized|` +
		`invalid reference|name unknown|no matching manifest`)
)

// errFinal stops the retries of a pull.
var errFinal = errors.New("trying again would not help")

// pull returns an ending that names the image and the cause, which is what the job's status shows.
func (e engine) pull(ctx context.Context, reference string, patience time.Duration) error {
	var failure *ending.Ending
	err := transfer.Retry(ctx, patience, func() error {
		_, err := e.call(ctx, "pull", "--quiet", reference)
		if err == nil {
			return nil
		}
		if failure = explainPull(reference, err.Error()); failure.Kind == protocol.EndUnmet {
			return errFinal
		}
		return failure
	}, errFinal)
	if err != nil {
		return failure
	}
	return nil
}

// explainPull says whether a failed pull is the job's fault, or may succeed later or on another VM.
func explainPull(reference, complaint string) *ending.Ending {
	failed := "the image " + reference + " cannot be pulled"
	switch limited := rateLimited.MatchString(complaint); {
	case limited && Registry(reference) == dockerHub:
		return ending.Broken("%s: toomanyrequests; Docker Hub limits the pulls of all VMs that share an address, "+
			"so copy the image to Artifact Registry: %s", failed, complaint)
	case limited:
		return ending.Broken("%s: %s", failed, complaint)
	case diskFull.MatchString(complaint):
		return ending.Unmet("%s, as the disk is full; raise the job's disk: %s", failed, complaint)
	// To podman, localhost/ means an image that was built here and has no registry.
	case refusedImage.MatchString(complaint) || strings.HasPrefix(reference, "localhost/"):
		return ending.Unmet("%s: %s", failed, complaint)
	default:
		return ending.Broken("%s: %s", failed, complaint)
	}
}

package doctor

import (
	"context"
	"fmt"
	"net/http"
	"regexp"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

const signInCommand = "gcloud auth application-default login"

// tokenTrouble is a token that could not be had, so that no call was sent.
var tokenTrouble = regexp.MustCompile(`oauth2:|auth:|credentials:|invalid_grant|invalid_rapt`)

// credentials makes the one call that needs no permission.
func (e *exam) credentials(ctx context.Context) Finding {
	_, err := e.heldOnProject(ctx, []string{"resourcemanager.projects.get"})
	switch status := cloudapi.StatusOf(err); {
	case err == nil:
		return passed("signed in, and project %s answers", e.project)
	case cloudapi.BlamesQuotaProject(err):
		return passed("signed in")
	case status == http.StatusUnauthorized || (status == 0 && tokenTrouble.MatchString(err.Error())):
		return failed("the credentials are refused: "+cloudapi.MessageOf(err), signInCommand)
	case status >= http.StatusBadRequest && status <= http.StatusNotFound:
		return failed(fmt.Sprintf("project %s does not exist, or is closed to this account: %s", e.project, cloudapi.MessageOf(err)),
			"Find its ID with \"gcloud projects list\", or change account with \""+signInCommand+"\".")
	default:
		// A failure, or a machine with no network would skip every check and exit with 0.
		return failed("the cloud does not answer: "+cloudapi.MessageOf(err), "Check the network and HTTPS_PROXY, then try again.")
	}
}

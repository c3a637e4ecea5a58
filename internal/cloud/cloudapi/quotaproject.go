package cloudapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/googleapis/gax-go/v2"
)

const (
	quotaProjectHeader = "X-Goog-User-Project"
	// maxRefusal bounds what is read of an error's body.
	maxRefusal = 1 << 20
)

var (
	quotaProjectTrouble = regexp.MustCompile(`SERVICE_DISABLED|USER_PROJECT_DENIED|accessNotConfigured|quota project`)
	apiIsOff            = regexp.MustCompile(`has not been used in project|accessNotConfigured`)
)

// ForProject returns an Access for a person's calls about a project. Most APIs count a call against a "quota project",
// and must be enabled there. gcloud stores whichever project the person last worked on with their credentials, so
// this names the right one. It does not serve Storage, for which see ForStreams.
func (a Access) ForProject(ctx context.Context, project string) (Access, error) {
	return a.signingOver(ctx, charging{http.DefaultTransport, project, a.apisDueBy})
}

// AwaitingAPIs returns an Access whose ForProject repeats, for a while, a call that finds its API off.
// Google reports an API enabled minutes before all its servers take calls.
func (a Access) AwaitingAPIs(limit time.Duration) Access {
	a.apisDueBy = time.Now().Add(limit)
	return a
}

// charging chooses the quota project of each request.
type charging struct {
	base      http.RoundTripper
	project   string
	apisDueBy time.Time
}

func (c charging) RoundTrip(request *http.Request) (*http.Response, error) {
	pauses := gax.Backoff{Initial: 100 * time.Millisecond, Max: 10 * time.Second}
	for {
		reply, refusal, err := c.tryEachProject(request)
		if !apiIsOff.Match(refusal) || time.Now().After(c.apisDueBy) {
			return reply, err
		}
		if err := gax.Sleep(request.Context(), pauses.Pause()); err != nil {
			return nil, err
		}
	}
}

// tryEachProject falls back on the credentials' own quota project, and then on none: the caller may lack the right to
// name ours, and in a new project the API is still off. If all are refused, it returns the reply that is about ours.
func (c charging) tryEachProject(request *http.Request) (reply *http.Response, refusal []byte, err error) {
	for _, project := range slices.Compact([]string{c.project, request.Header.Get(quotaProjectHeader), ""}) {
		next, nextRefusal, err := c.try(request, project)
		if err != nil || !quotaProjectTrouble.Match(nextRefusal) {
			return next, nil, err
		}
		if reply == nil {
			reply, refusal = next, nextRefusal
		}
	}
	return reply, refusal, nil
}

// try also returns the body of a 403. Such a reply is in memory, and need not be closed.
func (c charging) try(request *http.Request, project string) (reply *http.Response, refusal []byte, err error) {
	request = withQuotaProject(request, project)
	if request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, nil, err
		}
	}
	if reply, err = c.base.RoundTrip(request); err != nil || reply.StatusCode != http.StatusForbidden {
		return reply, nil, err
	}
	defer reply.Body.Close()
	if refusal, err = io.ReadAll(io.LimitReader(reply.Body, maxRefusal)); err != nil {
		return nil, nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(refusal))
	return reply, refusal, nil
}

// uncharged names no quota project. Storage would bill that one in place of the bucket's, and refuse if it cannot pay.
type uncharged struct{ base http.RoundTripper }

func (u uncharged) RoundTrip(request *http.Request) (*http.Response, error) {
	return u.base.RoundTrip(withQuotaProject(request, ""))
}

func withQuotaProject(request *http.Request, project string) *http.Request {
	request = request.Clone(request.Context())
	request.Header.Del(quotaProjectHeader)
	if project != "" {
		request.Header.Set(quotaProjectHeader, project)
	}
	return request
}

package cloudapi

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// signedInPerson has credentials with the quota project "usual". The server refuses a call unless
// takes says otherwise, and named collects each call's quota project.
func signedInPerson(t *testing.T, takes func(project string) bool) (access Access, named *[]string) {
	named = new([]string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		project := r.Header.Get(quotaProjectHeader)
		if *named = append(*named, project); !takes(project) {
			http.Error(w, "SERVICE_DISABLED: the API has not been used in project "+project, http.StatusForbidden)
			return
		}
		_, err := io.Copy(w, r.Body)
		assert.NoError(t, err)
	}))
	t.Cleanup(server.Close)
	t.Setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "usual")
	for _, name := range []string{"GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"} {
		t.Setenv(name, server.Listener.Addr().String())
	}
	return WithToken(server.URL, "token"), named
}

func post(t *testing.T, access Access) string {
	reply, err := access.client.Post(access.Endpoint, "text/plain", strings.NewReader("body"))
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return strings.TrimSpace(string(text))
}

func TestTheQuotaProjectIsOursUnlessThatIsRefused(t *testing.T) {
	order := []string{"ours", "usual", ""}
	for i, taken := range order {
		person, named := signedInPerson(t, func(project string) bool { return slices.Index(order, project) >= i })
		access, err := person.ForProject(t.Context(), "ours")
		require.NoError(t, err)
		assert.Equal(t, "body", post(t, access), taken)
		assert.Equal(t, order[:i+1], *named)
	}
}

func TestARefusalNamesOurProjectAndMayBeWaitedOut(t *testing.T) {
	refusals := 10
	person, _ := signedInPerson(t, func(string) bool { refusals--; return refusals < 0 })
	access, err := person.ForProject(t.Context(), "ours")
	require.NoError(t, err)
	assert.Contains(t, post(t, access), "in project ours")

	access, err = person.AwaitingAPIs(time.Minute).ForProject(t.Context(), "ours")
	require.NoError(t, err)
	assert.Equal(t, "body", post(t, access))
}

func TestStorageIsNotBilledToThePersonsUsualProject(t *testing.T) {
	person, _ := signedInPerson(t, func(project string) bool { return project == "" })
	access, err := person.ForStreams(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "body", post(t, access))
}

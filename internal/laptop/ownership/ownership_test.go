package ownership

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// The local cloud's people have the module's rights. These have fewer, or meet a stranger who hides.
func TestWhatProvesADeploymentsBuckets(t *testing.T) {
	const (
		ours, theirs, refused = `{"projectNumber": "1"}`, `{"projectNumber": "2"}`, ""
		mayPublish, noTopic   = `{"permissions": ["pubsub.topics.publish"]}`, `{}`
	)
	for name, c := range map[string]struct {
		control, data, project, topic string
		want                          error
	}{
		"the numbers agree":                           {ours, ours, ours, refused, nil},
		"one is a stranger's, though a topic stands":  {refused, theirs, ours, mayPublish, ErrForeign},
		"a stranger hides the owner":                  {refused, refused, ours, noTopic, ErrUnproven},
		"a destroy has taken the caller's rights":     {theirs, theirs, refused, refused, ErrUnproven},
		"the caller may only submit to a living site": {refused, refused, refused, mayPublish, nil},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				reply := map[string]string{
					"/storage/v1/b/control": c.control, "/storage/v1/b/data": c.data, "/v1/projects/acme": c.project,
					"/v1/projects/acme/topics/submit:testIamPermissions": c.topic,
				}[r.URL.Path]
				if reply == refused {
					w.WriteHeader(http.StatusForbidden)
				}
				fmt.Fprintln(w, reply)
			}))
			defer server.Close()
			project, err := New(t.Context(), cloudapi.WithToken(server.URL, "token"), "acme", 0)
			require.NoError(t, err)
			err = project.CheckDeployment(t.Context(), protocol.Deployment{ControlBucket: "control", DataBucket: "data", SubmitTopic: "submit"})
			assert.ErrorIs(t, err, c.want)
		})
	}
}

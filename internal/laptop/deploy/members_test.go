package deploy

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualsExampleIsNoMember(t *testing.T) {
	_, err := ParseVariables(nil, []string{`submitters=["user:a@acme.dev", "group:ml@example.com"]`})
	require.ErrorContains(t, err, "group:ml@example.com is only an example")
	_, err = ParseVariables(nil, []string{`submitters=["group:ml@counterexample.com"]`})
	assert.NoError(t, err)
}

func TestAMemberWhoDoesNotExistIsNotKept(t *testing.T) {
	variables, err := ParseVariables(nil, []string{`submitters=["user:a@acme.dev", "group:ML@acme.dve"]`, `viewers=["user:b@acme.dev"]`})
	require.NoError(t, err)
	kept, dropped := withoutUnknownMembers(variables, errors.New("googleapi: Error 400: Group ml@acme.dve does not exist., badRequest"))
	assert.Equal(t, []string{"group:ML@acme.dve"}, dropped)
	assert.Equal(t, []string{"user:a@acme.dev"}, kept.members("submitters"))
	assert.Equal(t, variables["viewers"], kept["viewers"])
	assert.NotContains(t, kept, "operators")
}

func TestAMissingServiceAgentHasARemedy(t *testing.T) {
	failure := errors.New("Error 400: Service account service-1234@gcp-sa-pubsub.iam.gserviceaccount.com does not exist., badRequest")
	assert.ErrorContains(t, explain(failure), "services identity create")
}

package doctor

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	manager "google.golang.org/api/cloudresourcemanager/v1"

	"mayfly.dev/mayfly/internal/core/protocol"
)

func TestPublicAddressesNeedThePolicyToAllowThem(t *testing.T) {
	verdict := func(e *exam) Result {
		for _, c := range e.constraints() {
			if c.name == "compute.vmExternalIpAccess" {
				return allows(&manager.ListPolicy{AllowedValues: []string{"projects/p/zones/z/instances/bastion"}}, c.values[0])
			}
		}
		return Pass
	}
	assert.Equal(t, Pass, verdict(&exam{}))
	assert.Equal(t, Fail, verdict(&exam{publicAddresses: true}))
	assert.Equal(t, Fail, verdict(&exam{deployment: &protocol.Deployment{PublicAddresses: true}}))
}

func TestListPolicies(t *testing.T) {
	for _, c := range []struct {
		allowed, denied []string
		value           string
		want            Result
	}{
		{nil, nil, "internal", Pass},
		{[]string{"is:internal"}, nil, "internal", Pass},
		{[]string{"all"}, nil, "internal", Fail},
		{[]string{"in:us-locations"}, nil, "us-east4", Pass},
		{[]string{"in:us-east1-locations", "in:europe-locations"}, nil, "us-east4", Fail},
		{[]string{"in:europe-west1-locations"}, nil, "europe-west10", Fail},
		{[]string{"in:eu-locations"}, nil, "europe-west4", Skipped},
		{[]string{"in:europe-locations"}, nil, "eu", Pass},
		{nil, []string{"in:us-east4-locations"}, "us-east4", Fail},
		{[]string{"under:projects/p"}, nil, "projects/p", Pass},
		{nil, []string{"under:folders/1"}, "projects/p", Skipped},
	} {
		assert.Equal(t, c.want, allows(&manager.ListPolicy{AllowedValues: c.allowed, DeniedValues: c.denied}, c.value), "%+v", c)
	}
}

func TestSchedulersNeighboursAreTheModules(t *testing.T) {
	text, err := os.ReadFile("../../../terraform/events.tf")
	require.NoError(t, err)
	block := regexp.MustCompile(`(?s)scheduler_neighbours = \{(.*?)\}`).FindSubmatch(text)
	require.NotNil(t, block)
	inModule := map[string]string{}
	for _, pair := range regexp.MustCompile(`([\w-]+) += "(.*?)"`).FindAllStringSubmatch(string(block[1]), -1) {
		inModule[pair[1]] = pair[2]
	}
	assert.Equal(t, inModule, schedulerNeighbours)
}

func TestAPIsAreTheModules(t *testing.T) {
	text, err := os.ReadFile("../../../terraform/apis.tf")
	require.NoError(t, err)
	list := regexp.MustCompile(`(?s)toset\(\[(.*?)\]\)`).FindSubmatch(text)
	require.NotNil(t, list)
	assert.ElementsMatch(t, moduleAPIs, qualified(regexp.MustCompile(`[a-z]+`).FindAllString(string(list[1]), -1)...))
}

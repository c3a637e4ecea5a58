//go:build vm && linux

package vm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStatusNamesDockerHubsLimit(t *testing.T) {
	c := newDeployment(t, 0)
	c.Submit("limited", "gpu: none\nimage: acme/not-in-the-mirror:1\nrun: echo ran")
	c.bootOnlyOne()

	assert.Equal(t, "lost", c.awaitEnd("limited", 1).Attempts[0].Outcome)
	assert.Regexp(t, `acme/not-in-the-mirror:1 .*toomanyrequests.*Artifact Registry`, c.Do("status", "limited"))
}

func TestAVMWhoseAgentCannotStartPowersOff(t *testing.T) {
	c := newCloud(t, 0)
	c.deployAgent("a damaged download", strings.Repeat("0", 64))
	c.Submit("unserved", "gpu: none\nrun: echo ran")
	c.bootOnlyOne()

	assert.Contains(t, c.awaitConsole(1, poweredOff), "has the checksum")
	attempt := c.awaitEnd("unserved", 1).Attempts[0]
	assert.Equal(t, "lost", attempt.Outcome)
	assert.Contains(t, attempt.Message, "powered itself off")
}

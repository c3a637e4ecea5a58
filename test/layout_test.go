// Package test checks the shape of the code. The packages below it test its behaviour.
package test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Google's clients take minutes to compile for each system, so only `make dist` does that.
func TestTheCLIForWindowsImportsNothingOfUnix(t *testing.T) {
	list := exec.Command("go", "list", "-deps", "../cmd/mayfly")
	list.Env = append(list.Environ(), "GOOS=windows")
	imports, err := list.Output()
	require.NoError(t, err)
	assert.NotContains(t, string(imports), "golang.org/x/sys/unix")
}

func TestImportsPointInward(t *testing.T) {
	const module = "mayfly.dev/mayfly/"
	anySDK := []string{"cloud.google.com/", "google.golang.org/", "net/http"}
	theLocalSide := []string{module + "internal/localcloud", module + "internal/laptop/cli"}
	for name, forbidden := range map[string][]string{
		"internal/core/spec": anySDK, "internal/core/protocol": anySDK, "internal/core/placement": anySDK, "internal/core/job": anySDK, "internal/core/admission": anySDK, "internal/core/planner": anySDK, "internal/core/ledger": anySDK, "internal/core/usage": anySDK,
		"test/sim/promise": {module + "internal/"},
		"functions":        theLocalSide,
		"cmd/mayfly-agent": append(theLocalSide, "cloud.google.com/go/compute/apiv1"),
	} {
		imports, err := exec.Command("go", "list", "-deps", module+name).Output()
		require.NoError(t, err)
		for _, prefix := range forbidden {
			assert.NotContains(t, string(imports), "\n"+prefix, name)
		}
	}
}

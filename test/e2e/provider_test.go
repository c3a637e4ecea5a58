package e2e

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/cloud/provider/providers"
	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/test/providertest"
)

func TestComputesAdapterKeepsTheProvidersContract(t *testing.T) {
	t.Parallel()
	for name, check := range providertest.Cases {
		t.Run(name, func(t *testing.T) {
			// No record owns these VMs, so a sweep would reap them.
			api := newCloud(t).DrivenBy("events only").API()
			api.Do("local", "fault", "hold-boot")
			deployment := localcloud.Deployment()
			local, err := localcloud.Home(filepath.Join(api.Home, "local")).Connect(t.Context())
			require.NoError(t, err)
			access := cloudapi.WithToken(api.Vars["MAYFLY_LOCAL_ENDPOINT"], local.ControllerToken(deployment.Name))
			compute, err := providers.Connect(t.Context(), access, deployment)
			require.NoError(t, err)
			check(t, providertest.Subject{
				Provider: compute, Deployment: deployment,
				Pause:   func() { time.Sleep(20 * time.Millisecond) },
				Preempt: func(jobID string, _ provider.Ref) { api.Do("local", "preempt", jobID, "--notice", "0s") },
				SellOut: func() { api.Do("local", "fault", "stockout", "all") },
			})
		})
	}
}

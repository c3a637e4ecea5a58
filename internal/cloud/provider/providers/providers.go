// Package providers is the one place that knows every implementation of provider.Provider.
package providers

import (
	"context"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/cloud/provider/gce"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// Connect returns the provider that supplies a deployment's machines.
func Connect(ctx context.Context, access cloudapi.Access, deployment protocol.Deployment) (provider.Provider, error) {
	compute, err := gce.NewClient(ctx, access, deployment)
	if err != nil {
		return nil, err
	}
	return compute, nil
}

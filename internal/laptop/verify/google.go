package verify

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/logging/v2"
	"google.golang.org/api/monitoring/v3"
	"google.golang.org/api/option"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/cloud/provider/gce/inspect"
	"mayfly.dev/mayfly/internal/cloud/provider/gce/probe"
	"mayfly.dev/mayfly/internal/cloud/provider/providers"
	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// google holds the clients for what an operator may ask, and a submitter's client does not.
type google struct {
	control, data *store.Bucket
	provider      provider.Provider
	compute       *probe.Client
	project       *inspect.Client
	logging       *logging.Service
	monitoring    *monitoring.Service
	manager       *cloudresourcemanager.Service
}

func connect(ctx context.Context, c *client.Client) (*google, error) {
	access, deployment := c.Access(), c.Deployment
	storage, err := store.NewClient(ctx, access)
	if err != nil {
		return nil, err
	}
	g := &google{control: storage.Bucket(deployment.ControlBucket), data: storage.Bucket(deployment.DataBucket)}
	// A person's credentials may count calls against another project, in which these APIs are off.
	charged := append(access.Options("/"), option.WithQuotaProject(deployment.Project))
	var errs [6]error
	g.provider, errs[0] = providers.Connect(ctx, access, deployment)
	g.compute, errs[1] = probe.NewClient(ctx, access, deployment.Project)
	g.logging, errs[2] = logging.NewService(ctx, charged...)
	g.monitoring, errs[3] = monitoring.NewService(ctx, charged...)
	g.manager, errs[4] = cloudresourcemanager.NewService(ctx, charged...)
	g.project, errs[5] = inspect.NewClient(ctx, access, deployment.Project)
	return g, cmp.Or(errs[:]...)
}

func (g *google) records() records.Reader { return records.Reader{Control: g.control, Data: g.data} }

func statusOf(err error) int {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		return reply.Code
	}
	return 0
}

const interruptedMessage = "verify was interrupted"

// messageOf leaves out the page of JSON that Google's errors print. It is empty for no error.
func messageOf(err error) string {
	if err == nil {
		return ""
	}
	if errors.Is(err, context.Canceled) {
		return interruptedMessage
	}
	if reply, ok := errors.AsType[*googleapi.Error](err); ok && reply.Message != "" {
		return reply.Message
	}
	return err.Error()
}

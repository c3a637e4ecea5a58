package doctor

import (
	"cmp"
	"context"

	"google.golang.org/api/cloudbilling/v1"
	"google.golang.org/api/cloudfunctions/v2"
	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/pubsub/v1"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/provider/gce/inspect"
	"mayfly.dev/mayfly/internal/cloud/store"
)

type clients struct {
	billing   *cloudbilling.APIService
	functions *cloudfunctions.Service
	manager   *cloudresourcemanager.Service
	pubsub    *pubsub.Service
	storage   *store.Client
	compute   *inspect.Client
}

func connect(ctx context.Context, plain cloudapi.Access, project string) (*clients, error) {
	access, err := plain.ForProject(ctx, project)
	if err != nil {
		return nil, err
	}
	c, opts := &clients{}, access.Options("/")
	var errs [6]error
	c.billing, errs[0] = cloudbilling.NewService(ctx, opts...)
	c.functions, errs[1] = cloudfunctions.NewService(ctx, opts...)
	c.manager, errs[2] = cloudresourcemanager.NewService(ctx, opts...)
	c.pubsub, errs[3] = pubsub.NewService(ctx, opts...)
	c.storage, errs[4] = store.NewStreamingClient(ctx, plain)
	c.compute, errs[5] = inspect.NewClient(ctx, access, project)
	return c, cmp.Or(errs[:]...)
}

package doctor

import (
	"cmp"
	"context"
	"net/http"
	"regexp"

	"google.golang.org/api/cloudbilling/v1"
	"google.golang.org/api/cloudfunctions/v2"
	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/pubsub/v1"
	"google.golang.org/api/serviceusage/v1"
	quotas "google.golang.org/api/serviceusage/v1beta1"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/provider/gce/inspect"
	"mayfly.dev/mayfly/internal/cloud/store"
)

type clients struct {
	// plain calls as Terraform does. charged names the project as the quota project.
	plain, charged services

	storage *store.Client
	compute *inspect.Client
}

// services are the APIs that may count a call against the caller's project, which a person's credentials lack.
type services struct {
	billing   *cloudbilling.APIService
	functions *cloudfunctions.Service
	manager   *cloudresourcemanager.Service
	pubsub    *pubsub.Service
	usage     *serviceusage.Service
	quotas    *quotas.APIService
}

func connect(ctx context.Context, access cloudapi.Access, project string) (*clients, error) {
	c := &clients{}
	var errs [4]error
	c.plain, errs[0] = newServices(ctx, access.Options("/"))
	c.charged, errs[1] = newServices(ctx, append(access.Options("/"), option.WithQuotaProject(project)))
	c.storage, errs[2] = store.NewClient(ctx, access)
	c.compute, errs[3] = inspect.NewClient(ctx, access, project)
	return c, cmp.Or(errs[:]...)
}

func newServices(ctx context.Context, opts []option.ClientOption) (s services, _ error) {
	var errs [6]error
	s.billing, errs[0] = cloudbilling.NewService(ctx, opts...)
	s.functions, errs[1] = cloudfunctions.NewService(ctx, opts...)
	s.manager, errs[2] = cloudresourcemanager.NewService(ctx, opts...)
	s.pubsub, errs[3] = pubsub.NewService(ctx, opts...)
	s.usage, errs[4] = serviceusage.NewService(ctx, opts...)
	s.quotas, errs[5] = quotas.NewService(ctx, opts...)
	return s, cmp.Or(errs[:]...)
}

var quotaProjectTrouble = regexp.MustCompile(`SERVICE_DISABLED|USER_PROJECT_DENIED|accessNotConfigured|quota project`)

func blamesQuotaProject(err error) bool {
	return statusOf(err) == http.StatusForbidden && quotaProjectTrouble.MatchString(err.Error())
}

// ask names a quota project only when refused for want of one. Naming it always would fail in a new
// project, where the API is still off, and for anyone without serviceusage.services.use.
func ask[T any](c *clients, call func(services) (T, error)) (T, error) {
	reply, err := call(c.plain)
	if blamesQuotaProject(err) {
		return call(c.charged)
	}
	return reply, err
}

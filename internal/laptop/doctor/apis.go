package doctor

import (
	"context"
	"slices"
	"strings"
)

var (
	// firstAPIs serve the state bucket, the image build and Terraform's start. It enables the others itself.
	firstAPIs = qualified("cloudresourcemanager", "compute", "iap", "serviceusage", "storage")
	// moduleAPIs are those that the Terraform module enables.
	moduleAPIs = qualified(
		"artifactregistry", "cloudbilling", "cloudbuild", "cloudfunctions", "cloudquotas", "cloudresourcemanager",
		"cloudscheduler", "compute", "iam", "iamcredentials", "iap", "logging", "monitoring", "orgpolicy", "pubsub",
		"run", "secretmanager", "storage", "sts", "workloadidentity",
	)
)

func qualified(names ...string) (apis []string) {
	for _, name := range names {
		apis = append(apis, name+".googleapis.com")
	}
	return apis
}

func (e *exam) apis(ctx context.Context) Finding {
	needed, user := moduleAPIs, "the deployment"
	if e.deployment == nil {
		needed, user = firstAPIs, "a first deploy"
	}
	off, err := e.Site.DisabledAPIs(ctx, needed)
	if err != nil {
		return e.couldNotLook(err, "roles/serviceusage.serviceUsageConsumer")
	}
	if len(off) > 0 {
		return failed("not enabled: "+strings.Join(off, ", "), e.enable(off...))
	}
	return passed("the %d APIs that %s needs are enabled", len(needed), user)
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}

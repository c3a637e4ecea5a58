package project

import (
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/cloudresourcemanager/v1"

	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/rest"
)

func (s *Service) describe(*http.Request) (any, error) {
	return &cloudresourcemanager.Project{ProjectId: s.ID, ProjectNumber: s.Number, LifecycleState: "ACTIVE"}, nil
}

func (s *Service) manage(r *http.Request) (any, error) {
	switch _, method, _ := strings.Cut(r.PathValue("project"), ":"); method {
	case "testIamPermissions":
		return s.testPermissions(r)
	case "getEffectiveOrgPolicy":
		return s.policy(r)
	default:
		return nil, rest.Status(http.StatusNotFound, "The local cloud does not implement %s %s.", r.Method, r.URL.Path)
	}
}

// testPermissions also answers about a topic, as Pub/Sub's messages have the same form. Only one who may publish gets that far.
func (s *Service) testPermissions(r *http.Request) (any, error) {
	var asked cloudresourcemanager.TestIamPermissionsRequest
	err := rest.Decode(r, &asked)
	held := slices.DeleteFunc(asked.Permissions, func(permission string) bool {
		lacks := r.PathValue("name") == "" && !s.Allowed(r, permission)
		return lacks || (s.Faults.Has(fault.NoPermission) && strings.HasPrefix(permission, "pubsub."))
	})
	return &cloudresourcemanager.TestIamPermissionsResponse{Permissions: held}, err
}

func (s *Service) policy(r *http.Request) (any, error) {
	var asked cloudresourcemanager.GetEffectiveOrgPolicyRequest
	err := rest.Decode(r, &asked)
	policy := &cloudresourcemanager.OrgPolicy{Constraint: asked.Constraint}
	if s.Faults.Has(fault.OrgPolicy) {
		switch asked.Constraint {
		case "constraints/compute.requireShieldedVm":
			policy.BooleanPolicy = &cloudresourcemanager.BooleanPolicy{Enforced: true}
		case "constraints/gcp.resourceLocations":
			policy.ListPolicy = &cloudresourcemanager.ListPolicy{AllowedValues: []string{"in:europe-locations"}}
		}
	}
	if s.Faults.Has(fault.RegionPolicy) && asked.Constraint == "constraints/gcp.resourceLocations" {
		policy.ListPolicy = &cloudresourcemanager.ListPolicy{AllowedValues: []string{"in:us-east5-locations", "in:us-central1-locations"}}
	}
	return policy, err
}

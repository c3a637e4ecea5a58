package project

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/serviceusage/v1"

	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/rest"
)

const maxBatch = 20

var knownAPIs = []string{
	"artifactregistry", "cloudbilling", "cloudbuild", "cloudfunctions", "cloudquotas", "cloudresourcemanager",
	"cloudscheduler", "compute", "iam", "iamcredentials", "iap", "logging", "monitoring", "orgpolicy", "pubsub",
	"run", "secretmanager", "serviceusage", "storage", "sts", "workloadidentity",
}

// startsOff are the APIs that an empty project lacks here. On Google Cloud it also lacks those that the module enables.
var startsOff = []string{"cloudbilling", "cloudquotas", "cloudresourcemanager", "compute", "iap"}

// refusesAtFirst says which of an API's first calls still find it off, as the news reaches Google's servers one by one.
var refusesAtFirst = []bool{true, true, false, true}

// enabling is an operation. It takes effect at the second look.
type enabling struct {
	apis  []string
	looks int
}

// isEnabled needs the lock held.
func (s *Service) isEnabled(api string) bool {
	if _, enabledHere := s.callsSinceEnabled[api]; enabledHere {
		return true
	}
	if s.Faults.Has(fault.EmptyProject) {
		return !slices.Contains(startsOff, api)
	}
	return api != "iap" || !s.Faults.Has(fault.APIOff)
}

// takesCall counts a call to an API, and reports whether it finds the API on.
func (s *Service) takesCall(api string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if calls, enabledHere := s.callsSinceEnabled[api]; enabledHere && calls < len(refusesAtFirst) {
		s.callsSinceEnabled[api]++
		return !refusesAtFirst[calls]
	}
	return s.isEnabled(api)
}

func (s *Service) services(*http.Request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &serviceusage.ListServicesResponse{}
	for _, api := range knownAPIs {
		if s.isEnabled(api) {
			list.Services = append(list.Services, &serviceusage.GoogleApiServiceusageV1Service{
				Name: fmt.Sprintf("projects/%d/services/%s.googleapis.com", s.Number, api), State: "ENABLED",
			})
		}
	}
	return list, nil
}

func (s *Service) enable(r *http.Request) (any, error) {
	var asked serviceusage.BatchEnableServicesRequest
	if err := rest.Decode(r, &asked); err != nil {
		return nil, err
	}
	op := &enabling{}
	for _, id := range asked.ServiceIds {
		api, qualified := strings.CutSuffix(id, ".googleapis.com")
		if !qualified || !slices.Contains(knownAPIs, api) || len(asked.ServiceIds) > maxBatch {
			return nil, rest.Status(http.StatusBadRequest, "The service %s is not known, or there are more than %d.", id, maxBatch)
		}
		op.apis = append(op.apis, api)
	}
	if s.Faults.Has(fault.NoBilling) && slices.Contains(op.apis, "compute") {
		refusal := rest.Status(http.StatusBadRequest, "Billing account for project '%d' is not found. "+
			"Billing must be enabled for activation of service(s) 'compute.googleapis.com' to proceed.", s.Number)
		refusal.Status = "FAILED_PRECONDITION"
		return nil, refusal
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name := "acf." + rand.Text()
	s.enablings[name] = op
	return &serviceusage.Operation{Name: "operations/" + name}, nil
}

func (s *Service) operation(r *http.Request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	op := s.enablings[r.PathValue("name")]
	if op == nil {
		return nil, rest.Status(http.StatusNotFound, "The operation was not found.")
	}
	if op.looks++; op.looks == 2 {
		for _, api := range op.apis {
			s.callsSinceEnabled[api] = 0
		}
	}
	return &serviceusage.Operation{Name: "operations/" + r.PathValue("name"), Done: op.looks >= 2}, nil
}

// Package project answers what "mayfly doctor" and "mayfly deploy" ask about a project. The project is healthy
// unless a fault says otherwise. What has been enabled or requested is kept in memory only.
package project

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/cloudquotas/apiv1/cloudquotaspb"
	"google.golang.org/api/cloudbilling/v1"
	"google.golang.org/api/cloudfunctions/v2"
	"google.golang.org/api/oauth2/v2"

	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// Service is a little of Cloud Billing, Service Usage, Cloud Quotas, Resource Manager, Cloud Functions and Compute.
type Service struct {
	ID     string
	Number int64
	// FunctionsURL is followed by a deployment's name and a function's.
	FunctionsURL string
	Faults       *fault.Set
	// Allowed reports whether a request's caller has a permission on the project.
	Allowed func(r *http.Request, permission string) bool

	mu sync.Mutex
	// callsSinceEnabled has an entry for each API that a call has enabled.
	callsSinceEnabled map[string]int
	enablings         map[string]*enabling
	requests          []*cloudquotaspb.QuotaPreference
}

// Reset forgets what has been enabled and requested. The service needs it once before its first call.
func (s *Service) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callsSinceEnabled, s.enablings, s.requests = map[string]int{}, map[string]*enabling{}, nil
}

// Before serves its calls and passes on the rest. It cannot share a mux, as Pub/Sub's route for
// publishing would take a topic's :testIamPermissions too.
func (s *Service) Before(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", next)
	mux.Handle("GET /v1/operations/{name}", rest.Handler(s.operation))
	mux.Handle("GET /oauth2/v2/userinfo", rest.Handler(s.whoAmI))
	const quotas = "/v1/projects/{project}/locations/global"
	for pattern, handler := range map[string]rest.Handler{
		"GET /v1/projects/{project}/billingInfo":                         s.billing,
		"GET /v1/projects/{project}/services":                            s.services,
		"GET /v1/projects/{project}":                                     s.describe,
		"POST /v1/projects/{project}":                                    s.manage,
		"GET /v2/projects/{project}/locations/{region}/functions/{name}": s.function,
		"GET /compute/v1/projects/{project}":                             s.globalQuotas,
		"GET /compute/v1/projects/{project}/regions/{region}":            s.regionalQuotas,
		"POST /v1/projects/{project}/services:batchEnable":               s.enable,
		"GET " + quotas + "/services/" + computeService + "/quotaInfos":  s.listLimits,
		"GET " + quotas + "/quotaPreferences":                            s.listRequests,
		"POST " + quotas + "/quotaPreferences":                           s.fileRequest,
		"PATCH " + quotas + "/quotaPreferences/{id}":                     s.fileRequest,
	} {
		mux.Handle(pattern, s.guarded(handler))
	}
	mux.HandleFunc("POST /v1/projects/{project}/topics/{name}", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ":testIamPermissions") {
			s.guarded(s.testPermissions).ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	return mux
}

func (s *Service) guarded(handle rest.Handler) rest.Handler {
	return func(r *http.Request) (any, error) {
		openToSubmitters := strings.HasSuffix(r.URL.Path, ":testIamPermissions") || r.URL.Path == "/v1/projects/"+s.ID
		switch id, _, _ := strings.Cut(r.PathValue("project"), ":"); {
		case s.Faults.Has(fault.SignedOut):
			return nil, rest.Status(http.StatusUnauthorized, "Request had invalid authentication credentials.")
		case id != s.ID, s.Faults.Has(fault.NoLooking) && !openToSubmitters:
			return nil, rest.Status(http.StatusForbidden, "The caller does not have permission")
		default:
			return handle(r)
		}
	}
}

func (s *Service) billing(*http.Request) (any, error) {
	info := &cloudbilling.ProjectBillingInfo{Name: "projects/" + s.ID + "/billingInfo", ProjectId: s.ID}
	if !s.Faults.Has(fault.NoBilling) {
		info.BillingEnabled, info.BillingAccountName = true, "billingAccounts/000000-000000-000000"
	}
	return info, nil
}

// whoAmI gives the address to which Google answers a request for quota.
func (s *Service) whoAmI(*http.Request) (any, error) {
	return &oauth2.Userinfo{Email: "owner@loopback.test"}, nil
}

func (s *Service) function(r *http.Request) (any, error) {
	name, ours := strings.CutPrefix(r.PathValue("name"), "mayfly-")
	dash := strings.LastIndexByte(name, '-')
	if !ours || dash < 0 || !slices.Contains([]string{"submit", "watch", "recheck", "sweep"}, name[dash+1:]) {
		return nil, rest.Status(http.StatusNotFound, "Resource '%s' was not found", r.URL.Path)
	}
	return &cloudfunctions.Function{
		Name: strings.TrimPrefix(r.URL.Path, "/v2/"), State: "ACTIVE",
		ServiceConfig: &cloudfunctions.ServiceConfig{Uri: s.FunctionsURL + name[:dash] + "/" + name[dash+1:]},
	}, nil
}

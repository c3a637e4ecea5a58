package project

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"

	pb "cloud.google.com/go/cloudquotas/apiv1/cloudquotaspb"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// The ample limits are only reported. No VM is counted against them.
const (
	ampleGPUs   = 64
	ampleDiskGB = 100_000
	// firstDiskGB is what a new project has been seen to get.
	firstDiskGB = 500
	// networks is a new project's limit on them.
	networks = 5
	// quotasInAPage is short, as Compute has hundreds of quotas and a reader must turn the pages.
	quotasInAPage = 10
)

const computeService = "compute.googleapis.com"

func (s *Service) gpus() int64 {
	if limit, limited := s.Faults.GPULimit(); limited {
		return int64(limit)
	}
	return ampleGPUs
}

func (s *Service) diskGB() int64 {
	if limit, limited := s.Faults.Count(fault.DiskQuota); limited {
		return int64(limit)
	}
	if s.Faults.Has(fault.EmptyProject) {
		return firstDiskGB
	}
	return ampleDiskGB
}

func computeQuota(metric string, limit, usage int64) *computepb.Quota {
	return &computepb.Quota{Metric: &metric, Limit: new(float64(limit)), Usage: new(float64(usage))}
}

// globalQuotas and regionalQuotas are Compute's own lists, which also say how much is in use.
func (s *Service) globalQuotas(*http.Request) (any, error) {
	used := int64(1)
	if s.Faults.Has(fault.NoNetworksLeft) {
		used = networks
	}
	return &computepb.Project{Name: &s.ID, Quotas: []*computepb.Quota{computeQuota("NETWORKS", networks, used)}}, nil
}

func (s *Service) regionalQuotas(r *http.Request) (any, error) {
	quotas := []*computepb.Quota{computeQuota("CPUS", 24, 0), computeQuota("SSD_TOTAL_GB", s.diskGB(), 0)}
	return &computepb.Region{Name: new(r.PathValue("region")), Status: new("UP"), Quotas: quotas}, nil
}

// limits is the list of Cloud Quotas. The L4 has its standard quota only in the one that GPUs share.
func (s *Service) limits() []*pb.QuotaInfo {
	regions := placement.Builtin().Regions()
	entry := func(value int64, dimensions map[string]string, places []string) *pb.DimensionsInfo {
		return &pb.DimensionsInfo{Dimensions: dimensions, Details: &pb.QuotaDetails{Value: value}, ApplicableLocations: places}
	}
	var all []*pb.QuotaInfo
	add := func(id string, dimensions []string, entries ...*pb.DimensionsInfo) {
		eligibility := &pb.QuotaIncreaseEligibility{IsEligible: true}
		if s.Faults.Has(fault.FreeTrial) {
			eligibility = &pb.QuotaIncreaseEligibility{IneligibilityReason: pb.QuotaIncreaseEligibility_NO_VALID_BILLING_ACCOUNT}
		}
		all = append(all, &pb.QuotaInfo{
			QuotaId: id, Service: computeService, Dimensions: dimensions, DimensionsInfos: entries, QuotaIncreaseEligibility: eligibility,
		})
	}
	regional := func(name string, value int64) {
		add(name+"-per-project-region", []string{"region"}, entry(value, nil, regions))
	}

	global, preemptible, standard := int64(ampleGPUs), s.gpus(), s.gpus()
	if s.Faults.Has(fault.ZeroGlobalQuota) || s.Faults.Has(fault.EmptyProject) {
		global = 0
	}
	if s.Faults.Has(fault.SpotQuotaOnly) {
		standard = 0
	}
	if s.Faults.Has(fault.StandardQuotaOnly) {
		preemptible = 0
	}
	add("GPUS-ALL-REGIONS-per-project", nil, entry(global, nil, []string{"global"}))
	for _, model := range []string{"A100", "A100-80GB", "B200", "H100", "H100-MEGA", "H200", "L4", "RTX-PRO-6000", "T4"} {
		regional("PREEMPTIBLE-NVIDIA-"+model+"-GPUS", preemptible)
	}
	for _, model := range []string{"A100", "A100-80GB", "T4"} {
		regional("NVIDIA-"+model+"-GPUS", standard)
	}
	var families []*pb.DimensionsInfo
	for _, family := range []string{"NVIDIA_H100", "NVIDIA_H100_MEGA", "NVIDIA_L4", "NVIDIA_RTX_PRO_6000"} {
		families = append(families, entry(standard, map[string]string{"gpu_family": family}, regions))
	}
	add("GPUS-PER-GPU-FAMILY-per-project-region", []string{"region", "gpu_family"}, append(families, entry(0, nil, regions))...)
	regional("SSD-TOTAL-GB", s.diskGB())
	regional("HDB-TOTAL-GB", s.diskGB())
	return all
}

func (s *Service) listLimits(r *http.Request) (any, error) {
	all := s.limits()
	all = all[slices.IndexFunc(all, func(q *pb.QuotaInfo) bool { return q.GetQuotaId() == r.URL.Query().Get("pageToken") })+1:]
	if len(all) <= quotasInAPage {
		return &pb.ListQuotaInfosResponse{QuotaInfos: all}, nil
	}
	return &pb.ListQuotaInfosResponse{QuotaInfos: all[:quotasInAPage], NextPageToken: all[quotasInAPage-1].GetQuotaId()}, nil
}

func (s *Service) listRequests(*http.Request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return proto.Clone(&pb.ListQuotaPreferencesResponse{QuotaPreferences: s.requests}), nil
}

// fileRequest creates a request or, given its ID, changes one. It is never answered.
func (s *Service) fileRequest(r *http.Request) (any, error) {
	request := &pb.QuotaPreference{}
	if err := cmp.Or(rest.Decode(r, request), s.checkRequest(request)); err != nil {
		return nil, err
	}
	id := r.PathValue("id")
	request.Name = "projects/" + s.ID + "/locations/global/quotaPreferences/" + cmp.Or(id, strings.ToLower(rand.Text()))
	request.Reconciling, request.QuotaConfig.GrantedValue, request.ContactEmail = true, wrapperspb.Int64(0), ""

	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := slices.IndexFunc(s.requests, func(p *pb.QuotaPreference) bool {
		return p.GetQuotaId() == request.GetQuotaId() && maps.Equal(p.GetDimensions(), request.GetDimensions())
	})
	switch {
	case earlier < 0 && id == "":
		s.requests = append(s.requests, request)
	case earlier < 0:
		return nil, rest.Status(http.StatusNotFound, "Quota preference %s was not found.", id)
	case s.requests[earlier].GetName() != request.GetName():
		return nil, rest.Status(http.StatusConflict, "A quota preference for %s with these dimensions already exists.", request.GetQuotaId())
	default:
		s.requests[earlier] = request
	}
	return request, nil
}

func (s *Service) checkRequest(request *pb.QuotaPreference) error {
	all := s.limits()
	i := slices.IndexFunc(all, func(q *pb.QuotaInfo) bool { return q.GetQuotaId() == request.GetQuotaId() })
	switch {
	case i < 0 || request.GetService() != computeService || request.GetQuotaConfig() == nil:
		return rest.Status(http.StatusBadRequest, "There is no quota %q, or no value for it.", request.GetQuotaId())
	case !slices.Equal(slices.Sorted(maps.Keys(request.GetDimensions())), slices.Sorted(slices.Values(all[i].GetDimensions()))):
		return rest.Status(http.StatusBadRequest, "The quota's dimensions are %v.", all[i].GetDimensions())
	case request.GetContactEmail() == "":
		return rest.Status(http.StatusBadRequest, "A contact email must be set to increase a quota.")
	case !all[i].GetQuotaIncreaseEligibility().GetIsEligible():
		return rest.Status(http.StatusBadRequest, "The project is not eligible for a quota increase.")
	default:
		return nil
	}
}

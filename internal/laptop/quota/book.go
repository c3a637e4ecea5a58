package quota

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	cloudquotas "cloud.google.com/go/cloudquotas/apiv1"
	pb "cloud.google.com/go/cloudquotas/apiv1/cloudquotaspb"
	"google.golang.org/api/iterator"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

const (
	// Service is the one whose quotas these are.
	Service = "compute.googleapis.com"
	// Justification goes with each request.
	Justification = "Batch training and inference jobs on short-lived VMs"

	pageSize = 500
)

// Book is a project's limits, and its requests for higher ones, as they were when it was read.
// Cloud Quotas has them all, where Compute's own lists leave the newer GPUs out.
type Book struct {
	client   *cloudquotas.Client
	parent   string
	limits   map[string]*pb.QuotaInfo
	requests []*pb.QuotaPreference
}

// Read fetches a project's book.
func Read(ctx context.Context, access cloudapi.Access, project string) (*Book, error) {
	access, err := access.ForProject(ctx, project)
	if err != nil {
		return nil, err
	}
	b := &Book{parent: "projects/" + project + "/locations/global", limits: map[string]*pb.QuotaInfo{}}
	if b.client, err = cloudquotas.NewRESTClient(ctx, access.Options("")...); err != nil {
		return nil, err
	}
	ofCompute := &pb.ListQuotaInfosRequest{Parent: b.parent + "/services/" + Service, PageSize: pageSize}
	limits, err := collect(b.client.ListQuotaInfos(ctx, ofCompute).Next)
	if err != nil {
		return nil, err
	}
	for _, info := range limits {
		b.limits[info.GetQuotaId()] = info
	}
	b.requests, err = collect(b.client.ListQuotaPreferences(ctx, &pb.ListQuotaPreferencesRequest{Parent: b.parent}).Next)
	return b, err
}

func collect[T any](next func() (T, error)) (all []T, _ error) {
	for {
		item, err := next()
		if errors.Is(err, iterator.Done) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
}

// limit takes the first entry that applies, as they come from the most specific to the least.
func (b *Book) limit(q Quota, ifUnlisted Limit) Limit {
	dimensions := q.Dimensions()
	for _, entry := range b.limits[q.ID()].GetDimensionsInfos() {
		places := entry.GetApplicableLocations()
		applies := q.Region == "" || len(places) == 0 || slices.Contains(places, q.Region)
		for name, value := range entry.GetDimensions() {
			applies = applies && dimensions[name] == value
		}
		if value := entry.GetDetails().GetValue(); applies && value < 0 {
			return Unlimited
		} else if applies {
			return Limit(value)
		}
	}
	return ifUnlisted
}

// Request is what has been asked of Google for one quota.
type Request struct {
	ID    string
	Limit Limit
	// Pending is set until Google has answered. Answer is what it said, if anything.
	Pending bool
	Answer  string
}

// RequestFor finds a quota's request. It can have only one.
func (b *Book) RequestFor(q Quota) (Request, bool) {
	for _, p := range b.requests {
		if p.GetService() == Service && p.GetQuotaId() == q.ID() && maps.Equal(p.GetDimensions(), q.Dimensions()) {
			return requestOf(p), true
		}
	}
	return Request{}, false
}

func requestOf(p *pb.QuotaPreference) Request {
	config := p.GetQuotaConfig()
	return Request{path.Base(p.GetName()), Limit(config.GetPreferredValue()), p.GetReconciling(), config.GetStateDetail()}
}

// CheckMayAsk says why Google would take no request for a quota.
func (b *Book) CheckMayAsk(q Quota) error {
	info, listed := b.limits[q.ID()]
	var why string
	switch reason := info.GetQuotaIncreaseEligibility().GetIneligibilityReason(); {
	case !listed:
		why = "the project does not have it; ask Google's sales for it"
	case reason == pb.QuotaIncreaseEligibility_INELIGIBILITY_REASON_UNSPECIFIED:
		return nil
	case reason == pb.QuotaIncreaseEligibility_NO_VALID_BILLING_ACCOUNT:
		why = "the project needs a paid billing account; upgrade a free trial at https://console.cloud.google.com/billing"
	case reason == pb.QuotaIncreaseEligibility_NOT_ENOUGH_USAGE_HISTORY:
		why = "the project has been used too little; run jobs with gpu: none for a few days, or ask Google's sales"
	default:
		why = "ask Google's sales or support"
	}
	return fmt.Errorf("no request can be made for %s in %s: %s", q, q.Place(), why)
}

// Ask requests a higher limit. Google writes to the address with its answer, or with questions.
func (b *Book) Ask(ctx context.Context, q Quota, limit Limit, email string) (Request, error) {
	wanted := &pb.QuotaPreference{
		Service: Service, QuotaId: q.ID(), Dimensions: q.Dimensions(), QuotaConfig: &pb.QuotaConfig{PreferredValue: int64(limit)},
		Justification: Justification, ContactEmail: email,
	}
	var filed *pb.QuotaPreference
	var err error
	if earlier, exists := b.RequestFor(q); exists {
		wanted.Name = b.parent + "/quotaPreferences/" + earlier.ID
		filed, err = b.client.UpdateQuotaPreference(ctx, &pb.UpdateQuotaPreferenceRequest{QuotaPreference: wanted})
	} else {
		filed, err = b.client.CreateQuotaPreference(ctx, &pb.CreateQuotaPreferenceRequest{Parent: b.parent, QuotaPreference: wanted})
	}
	if err != nil {
		return Request{}, fmt.Errorf("ask for %s in %s: %s", q, q.Place(), cloudapi.MessageOf(err))
	}
	return requestOf(filed), nil
}

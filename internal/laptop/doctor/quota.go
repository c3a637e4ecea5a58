package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/inspect"
	"mayfly.dev/mayfly/internal/core/placement"
)

const globalGPUs = "GPUS_ALL_REGIONS"

// quota passes if one region has room for the job, as the controller tries them all.
func (e *exam) quota(ctx context.Context) Finding {
	if e.gpus().Model == placement.NoGPU {
		return skipped("the job needs no GPU")
	}
	if slices.Equal(e.Need.Capacity, []placement.Capacity{placement.Reserved}) {
		return skipped("a reservation has had its quota since it was made")
	}
	market := placement.WholeMarket()
	market.Hypothetical = false
	if len(e.Regions) > 0 {
		market.Regions = e.Regions
	}
	var offers []placement.Choice
	for _, ranked := range market.Rank(e.Need, placement.Workload{Guessed: true}, nil, time.Time{}) {
		offers = append(offers, ranked.Choice)
	}
	if len(offers) == 0 {
		return e.notSold(market)
	}
	limits := e.limits(ctx)
	regional := each(regionsOf(offers), func(region string) Finding {
		return limits.judgeRegion(ctx, region, slices.DeleteFunc(slices.Clone(offers), func(o placement.Choice) bool { return o.Region() != region }))
	})
	global := e.globalQuota(ctx)
	finding := combine([]Finding{global, bestOf(regional)})

	var lines []string
	for _, part := range append([]Finding{global}, regional...) {
		lines = appendNew(lines, part.Detail)
	}
	finding.Detail = fmt.Sprintf("for %s:%d\n%s", e.gpus().Model, e.gpus().Count, strings.Join(lines, "\n"))
	return finding
}

// gpus is the job's first choice.
func (e *exam) gpus() placement.GPUs { return e.Need.GPUs[0] }

// bestOf takes the first of equals, which is the controller's first choice.
func bestOf(choices []Finding) Finding {
	rank := []Result{Pass, Skipped, Fail}
	return slices.MinFunc(choices, func(a, b Finding) int { return slices.Index(rank, a.Result) - slices.Index(rank, b.Result) })
}

func regionsOf(offers []placement.Choice) (regions []string) {
	for _, offer := range offers {
		regions = appendNew(regions, offer.Region())
	}
	return regions
}

func (e *exam) notSold(market placement.Market) Finding {
	sellers := regionsOf(placement.WholeMarket().Offers(e.Need))
	fix := "Name a job file with another gpu: mayfly doctor FILE"
	if len(sellers) > 0 {
		fix += fmt.Sprintf("\nOr enable one of %s:\n%s", strings.Join(sellers, ", "),
			e.redeploy("--region", strings.Join(append(slices.Clone(market.Regions), sellers[0]), ",")))
	}
	return failed(fmt.Sprintf("the job can get %s:%d in none of %s", e.gpus().Model, e.gpus().Count, strings.Join(market.Regions, ", ")), fix)
}

func (e *exam) globalQuota(ctx context.Context) Finding {
	listed, err := e.google.compute.GlobalQuotas(ctx)
	limit, capped := limitIn(listed, globalGPUs)
	switch {
	case err != nil:
		return e.couldNotLook(err, "roles/compute.viewer")
	case !capped:
		return passed("all regions: the project has no %s limit", globalGPUs)
	case limit < float64(e.gpus().Count):
		return failed(fmt.Sprintf("all regions: %s is %s, too low", globalGPUs, showLimit(limit)), e.requestQuota(metric{name: globalGPUs}, ""))
	default:
		return passed("all regions: %s is %s", globalGPUs, showLimit(limit))
	}
}

func (l limits) judgeRegion(ctx context.Context, name string, offers []placement.Choice) Finding {
	region, err := l.google.compute.Region(ctx, name)
	if err != nil {
		return l.couldNotLook(err, "roles/compute.viewer")
	}
	var choices []Finding
	for _, offer := range offers {
		choices = append(choices, l.judgeOffer(offer, region))
	}
	return bestOf(choices)
}

// judgeOffer follows Compute: Spot and flex-start VMs use the standard quota until a region has preemptible quota, and then only that.
func (l limits) judgeOffer(offer placement.Choice, region inspect.Region) Finding {
	machine, _ := placement.Builtin().Machine(offer.Machine) // Offers come from the same catalog.
	preemptible, standard := metricsOf(machine)
	used, toRequest := standard, standard
	var limit float64
	var err error
	if offer.Capacity == placement.Spot || offer.Capacity == placement.Flex {
		used, toRequest = preemptible, preemptible
		limit, err = l.of(preemptible, region)
	}
	if limit == 0 && err == nil {
		used = standard
		limit, err = l.of(standard, region)
	}
	if err != nil {
		return l.couldNotLook(err, "roles/serviceusage.serviceUsageConsumer")
	}
	detail := fmt.Sprintf("%s: %s is %s", region.Name, used, showLimit(limit))
	if used != toRequest {
		detail = fmt.Sprintf("%s: no Spot quota, so %s counts, and is %s", region.Name, used, showLimit(limit))
	}
	if limit < float64(offer.GPUs) {
		return failed(detail+", too low", l.requestQuota(toRequest, region.Name))
	}
	return passed("%s", detail)
}

func (e *exam) requestQuota(m metric, region string) string {
	quota := strings.ReplaceAll(m.name, "_", "-") + "-per-project"
	if region != "" {
		quota += "-region --dimensions region=" + region
	}
	if m.family != "" {
		quota += ",gpu_family=" + m.family
	}
	return fmt.Sprintf("gcloud quotas preferences create --project %s --service compute.googleapis.com --quota-id %s "+
		"--preferred-value %d --email YOUR_EMAIL --justification 'Batch GPU jobs'", e.project, quota, e.gpus().Count)
}

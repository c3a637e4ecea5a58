package replay

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// The replay's rules: an attempt bills from its start and does no work for its first Restart, work is never
// lost, a refusal is free and immediate, and a move to another region costs this much for each GB of checkpoint.
const moveUSDPerGB = 0.02

// Job is what is replayed. Start counts from the trace's start, and Deadline from Start.
type Job struct {
	Start, Work, Deadline, Restart time.Duration
	CheckpointGB                   float64
}

// Strategy is how the job is submitted.
type Strategy int

// The strategies.
const (
	// ByDeadline gives its work and its deadline, and allows Spot and on-demand.
	ByDeadline Strategy = iota
	// Eager allows both and has no deadline, so it takes what it can get at once and never moves.
	Eager
	OnDemandOnly
)

// Result is what the harness saw. Times are seconds from the trace's start.
type Result struct {
	Attempts []Attempt `json:"attempts"`
	// Probes are the launches that did not become attempts, most of them refused.
	Probes      []Probe `json:"probes"`
	CostUSD     float64 `json:"cost_usd"`
	FinishedAt  float64 `json:"finished_s"`
	MetDeadline bool    `json:"met_deadline"`
	// Failure is why the job did not finish, if it did not.
	Failure string `json:"failure,omitzero"`
}

// Attempt is one VM's time with the job.
type Attempt struct {
	Zone     string             `json:"zone"`
	Capacity placement.Capacity `json:"capacity"`
	Start    float64            `json:"start_s"`
	End      float64            `json:"end_s"`
	Outcome  job.Outcome        `json:"outcome"`
	// CostUSD includes the move to its region.
	CostUSD float64 `json:"cost_usd"`
}

// Probe is a launch that only showed whether there was room.
type Probe struct {
	Zone    string  `json:"zone"`
	At      float64 `json:"at_s"`
	Granted bool    `json:"granted"`
}

// Run replays a job.
func Run(trace Trace, prices map[string]Price, j Job, strategy Strategy) (Result, error) {
	if j.Work+j.Restart > j.Deadline {
		return Result{}, fmt.Errorf("the deadline is impossible: the work and one restart take %s", spec.Duration(j.Work+j.Restart))
	}
	market, err := marketOf(trace.Zones, prices, j)
	if err = errors.Join(err, trace.covers(j.Start, j.Start+j.Deadline)); err != nil {
		return Result{}, err
	}
	submitted := spec.Job{
		ID: "replay", GPU: spec.GPUs{gpu}, Work: spec.Duration(j.Work), Capacity: []placement.Capacity{placement.Spot, placement.OnDemand},
	}
	switch strategy {
	case ByDeadline:
		submitted.Deadline = spec.Duration(j.Deadline)
	case OnDemandOnly:
		submitted.Capacity = []placement.Capacity{placement.OnDemand}
	case Eager:
	}
	w := &world{
		Job: j, trace: trace, policy: job.DefaultPolicy(market), now: j.Start, vms: map[int]*vm{},
		record: job.NewRecord(protocol.Submission{Job: submitted, PublishedAt: clock(j.Start)}),
		result: Result{Attempts: []Attempt{}, Probes: []Probe{}},
	}
	return w.play()
}

// gpu stands for whatever the trace is of.
var gpu = spec.GPU{Model: "TRACED", Count: 1}

// carriedCheckpoint is the replay's traffic: the checkpoint lies where the job last ran, and moves at once for a fee.
func carriedCheckpoint(w placement.Workload, run placement.Run) placement.Traffic {
	if w.Region == "" || w.Region == run.Region {
		return placement.Traffic{}
	}
	usd := moveUSDPerGB * w.CheckpointGB
	return placement.Traffic{FirstStartUSD: usd, TotalUSD: usd}
}

func marketOf(zones []string, prices map[string]Price, j Job) (placement.Market, error) {
	market := placement.Market{
		Catalog: &placement.Catalog{}, Traffic: carriedCheckpoint,
		// Nothing here is late but the sweep.
		Timing: placement.Timing{Restart: j.Restart, Margin: sweepInterval},
	}
	for _, zone := range zones {
		price, priced := prices[zone]
		if !priced || price == (Price{}) {
			return market, fmt.Errorf("the trace has the zone %s, and the prices do not", zone)
		}
		// A family for each zone, as a catalog has one price in a region.
		region := placement.RegionOf(zone)
		market.Catalog.Machines = append(market.Catalog.Machines, placement.Machine{
			Type: "traced", Family: zone, GPU: gpu.Model, GPUs: gpu.Count,
			Regions: map[string]placement.Listing{region: {Zones: []string{zone}, Spot: price.Spot, OnDemand: price.OnDemand}},
		})
		if !slices.Contains(market.Regions, region) {
			market.Regions = append(market.Regions, region)
		}
	}
	return market, nil
}

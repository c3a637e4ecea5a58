package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/workdir"
)

// preview is what a dry run prints.
type preview struct {
	Job spec.Job `json:"job"`
	// Offers are in the order in which they would be tried.
	Offers     []rankedOffer `json:"offers"`
	PricesAsOf string        `json:"prices_as_of"`
	// MaxCostUSD is the budget, or else the ceiling that the controller holds the job to.
	MaxCostUSD float64        `json:"max_cost_usd"`
	Upload     *uploadPreview `json:"upload"`
	// Tasks is an array's count, and Lanes the VMs that it would run on. The offers are then the first lane's.
	Tasks int         `json:"tasks,omitzero"`
	Lanes []job.Shape `json:"lanes,omitempty"`
}

type rankedOffer struct {
	placement.Estimate
	Reasons []string `json:"reasons"`
}

type uploadPreview struct {
	Files        int                `json:"files"`
	Bytes        int64              `json:"bytes"`
	Largest      []workdir.File     `json:"largest"`
	Omitted      []workdir.Omission `json:"omitted"`
	OutsideLinks []workdir.Link     `json:"outside_links,omitempty"`
}

func (d draft) policy() job.Policy {
	policy := job.DefaultPolicy(d.market)
	policy.Caps = d.caps
	return policy
}

// rank is the controller's ranking of the offers for a draft.
func (d draft) rank() ([]placement.Estimate, placement.Workload) {
	record := new(job.NewRecord(protocol.Submission{Job: d.job}))
	if shapes := record.Shapes(d.policy()); len(shapes) > 0 {
		record = record.LaneRecord(shapes[0])
	}
	workload := record.Workload(d.market.Timing)
	return placement.LikelyFirst(d.market.Rank(record.Job.Need(), workload, d.lessons, time.Now()), ""), workload
}

func (a *app) dryRun(d draft) error {
	ranked, workload := d.rank()
	p := preview{Job: d.job.WithDefaults(), PricesAsOf: d.market.PricesAsOf()}
	var dearest float64
	for _, e := range ranked {
		p.Offers, dearest = append(p.Offers, rankedOffer{e, reasonsFor(e, ranked[0], d)}), max(dearest, e.USDPerHour)
	}
	record := job.NewRecord(protocol.Submission{Job: d.job})
	if why := record.Beyond(d.policy()); why != "" {
		return badInput("%s", why)
	}
	p.Tasks, p.Lanes = p.Job.Tasks(), record.Shapes(d.policy())
	p.MaxCostUSD = record.MostUSD(d.policy())
	if d.files != nil {
		p.Upload = &uploadPreview{len(d.files.Files), d.files.Bytes, d.files.Largest(shownFiles), d.files.Omitted, d.files.OutsideLinks}
	}
	if a.json {
		return a.printJSON(p)
	}

	gpu, whose := p.Job.GPU, ""
	switch {
	case p.Tasks > 0:
		gpu, whose = p.Lanes[0].GPU, ", for each task, on VMs"
		a.print("%s, on %s.\n", show.Counted(p.Tasks, "task"), lanesText(p.Lanes))
		if p.Job.Budget > 0 {
			a.print("Only as many start as the budget can see through, going by work, or else by the timeout until the first few have succeeded.\n")
		}
	case p.Job.Nodes > 1:
		whose = ", on each node"
		a.print("%d nodes, all in one zone. The table is for one of them.\n", p.Job.Nodes)
	}
	a.print("Machines with gpu %s, in the order tried (prices of %s):", gpu, p.PricesAsOf)
	rows, hidden := offerRows(p.Offers)
	if err := a.printTable(rows); err != nil {
		return err
	}
	if hidden > 0 {
		a.print("--json also lists %s.", show.Counted(hidden, "dearer offer"))
	}
	a.print("\n%s", assumptions(p.Job, workload))
	if p.Job.Deadline > 0 {
		a.print("With %s of slack, the job waits for the first offers and takes dearer ones as the slack goes.", p.Job.Deadline-p.Job.Work-spec.Duration(workload.Restart))
	}
	if p.Job.Budget > 0 {
		a.print("Maximum cost: %s, its budget, with every boot. Disks and transfers come on top.", show.Dollars(p.MaxCostUSD))
	} else {
		a.print("Maximum cost: %s, for the whole timeout of %s and %s for boots, restores and uploads%s at %s an hour. Disks and transfers come on top.",
			show.Dollars(p.MaxCostUSD), p.Job.Timeout, spec.Duration(record.AllowedTime())-p.Job.Timeout, whose, show.Dollars(dearest))
	}
	if d.files != nil {
		a.previewUpload(d.files)
	}
	a.say("\nThis was a dry run: nothing was uploaded or submitted.")
	return nil
}

func lanesText(lanes []job.Shape) string {
	var kinds []string
	for len(lanes) > 0 {
		first, alike := lanes[0], 1
		for alike < len(lanes) && lanes[alike].Slots == first.Slots {
			alike++
		}
		kinds, lanes = append(kinds, fmt.Sprintf("%s with %s, each running %d at a time", show.Counted(alike, "VM"), first.GPU[0], first.Slots)), lanes[alike:]
	}
	return strings.Join(kinds, ", and ")
}

func assumptions(j spec.Job, w placement.Workload) string {
	text := fmt.Sprintf("EXPECTED is for %s of work", spec.Duration(w.Left))
	if j.Work == 0 {
		text += ", as the job does not say; with work set, a cheaper region can come before the buckets'"
	}
	text += fmt.Sprintf(". Until the job has run, it assumes %s for each start and a checkpoint of %.0f GB every %s", spec.Duration(w.Restart), w.CheckpointGB, spec.Duration(w.SaveEvery))
	if w.InputGB > 0 {
		text += fmt.Sprintf(", and %.0f GB of inputs", w.InputGB)
	}
	return text + "."
}

// reasonsFor says what, beside its price, gives an offer its place.
func reasonsFor(e, first placement.Estimate, d draft) []string {
	reasons := []string{}
	add := func(holds bool, format string, args ...any) {
		if holds {
			reasons = append(reasons, fmt.Sprintf(format, args...))
		}
	}
	add(e.Capacity == placement.Reserved, "reservation %s is paid for", e.Reservation)
	add(e.Capacity == placement.Flex, "waits in a queue")
	add(e.Tier-e.Alternative > first.Tier-first.Alternative, "later in capacity")
	add(e.Alternative > first.Alternative, "later in gpu")
	add(e.SoldOut, "sold out minutes ago")
	add(e.RecentPreemptions > 0, "%s in the last day", show.Counted(e.RecentPreemptions, "preemption"))
	add(e.RestartUSD >= 0.01, "%s for starts and lost work", show.Dollars(e.RestartUSD))
	add(e.TransferUSD > 0, "%s to move data", show.Dollars(e.TransferUSD))
	add(e.Region() == d.market.Regions[0], "beside the buckets")
	add(d.job.Budget > 0 && d.job.Work > 0 && e.USD-e.TransferUSD > float64(d.job.Budget), "over the budget")
	return reasons
}

// offerRows puts on one line the zones of a region that are alike, and shows the first few lines of each tier.
func offerRows(offers []rankedOffer) (_ [][]string, hidden int) {
	const zones, mostInATier = 4, 6
	shown := map[int]int{}
	rows := [][]string{{"MACHINE", "CAPACITY", "AN HOUR", "EXPECTED", "ZONES", "WHY"}}
	for _, offer := range offers {
		row := []string{offer.Machine, string(offer.Capacity), fmt.Sprintf("$%.2f", offer.USDPerHour), show.Dollars(offer.USD), offer.Zone, strings.Join(offer.Reasons, "; ")}
		switch last := rows[len(rows)-1]; {
		case slices.Equal(last[:zones], row[:zones]) && last[zones+1] == row[zones+1] && strings.HasPrefix(last[zones], offer.Region()+"-"):
			last[zones] += "," + strings.TrimPrefix(offer.Zone, offer.Region()+"-")
		case shown[offer.Tier] < mostInATier || offer.SoldOut:
			rows = append(rows, row)
			shown[offer.Tier]++
		default:
			hidden++
		}
	}
	return rows, hidden
}

func (a *app) previewUpload(files *workdir.Listing) {
	a.print("\nUpload: %s, %s, from %s", show.Counted(len(files.Files), "file"), size(files.Bytes), files.Dir)
	if len(files.Files) > 0 {
		a.print("%s", largestFiles(files))
	}
	if len(files.Omitted) == 0 {
		return
	}
	var lines []string
	for _, omission := range files.Omitted {
		lines = append(lines, fmt.Sprintf("  %s (%s)", omission.Path, omission.Reason))
	}
	a.print("Ignored (a line such as !data in .mayflyignore brings one back):\n%s", strings.Join(lines, "\n"))
}

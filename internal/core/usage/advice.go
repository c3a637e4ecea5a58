package usage

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/planner"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

const (
	// leastAdvised is how long a command must have run: its start says little about the rest.
	leastAdvised = 10 * time.Minute
	// leastRead is the share of the samples in which every GPU must have been read.
	leastRead = 0.9
	// lightPercent is the mean use under which a slower GPU may keep up.
	lightPercent = 30
	// headroom is kept above the peak, which can fall between two samples.
	headroom = 1.2
	// leastSaving is the share of the price that is worth a word.
	leastSaving = 0.1
)

// Advice is what the figures plainly suggest.
type Advice struct {
	Message string `json:"message"`
	// Alternatives are the cheapest first.
	Alternatives []Alternative `json:"alternatives"`
}

// Alternative is a value of the job's gpu key that has memory enough.
type Alternative struct {
	GPU              string  `json:"gpu"`
	USDPerHour       float64 `json:"usd_per_hour"`
	SavingUSDPerHour float64 `json:"saving_usd_per_hour"`
	// Sharers is how many tasks must fill a GPU for a slice to have that price.
	Sharers int `json:"sharers"`
	// Machine and Region are where it has that price.
	Machine string `json:"machine"`
	Region  string `json:"region"`
}

// Rented is what one command has, and what it pays for that.
type Rented struct {
	Model string
	placement.Offer
	// Asked is the job's gpu key. Its cpus or memory may have got it a machine with more.
	Asked spec.GPUs
	// Sharers is how many tasks could share a GPU. It is 1 outside an array.
	Sharers int
}

// demand is the most that any run asked for.
type demand struct {
	peakGB, busyPercent float64
	// working counts the GPUs that did anything, of those held.
	working, held int
}

func demandOf(runs []protocol.Usage) (d demand, sure bool) {
	var longest, longestAtWork time.Duration
	for _, run := range runs {
		// A hang at the end would make a busy job look light.
		length := run.To.Sub(run.From)
		atWork, working, peakGB := length-time.Duration(run.IdleSeconds*float64(time.Second)), 0, 0.0
		for _, gpu := range run.GPUs {
			if length >= leastAdvised && (float64(gpu.Readings) < leastRead*float64(run.Samples) || gpu.Readings == 0) {
				return demand{}, false
			}
			if slices.ContainsFunc(gpu.Points, func(p protocol.GPUPoint) bool { return valueOf(p.BusyPercent) > 0 }) {
				working++
			}
			if peakGB += valueOf(gpu.PeakMemoryGB); atWork >= leastAdvised {
				d.busyPercent = max(d.busyPercent, valueOf(gpu.BusyPercent)*length.Seconds()/atWork.Seconds())
			}
		}
		d.peakGB, d.working, d.held = max(d.peakGB, peakGB), max(d.working, working), max(d.held, len(run.GPUs))
		longest, longestAtWork = max(longest, length), max(longestAtWork, atWork)
	}
	return d, longestAtWork >= leastAdvised || (d.working == 0 && longest >= leastAdvised)
}

// Telling reports whether some run was long enough, and read well enough, to advise by.
func Telling(runs []protocol.Usage) bool {
	_, sure := demandOf(runs)
	return sure
}

// Advise returns nil unless the case is plain. It is for commands with one VM: to change a group's GPUs changes the job.
func Advise(runs []protocol.Usage, rented Rented, market placement.Market) *Advice {
	d, sure := demandOf(runs)
	if !sure {
		return nil
	}
	var finding string
	var fits []planner.Fit
	switch {
	case d.working == 0:
		return &Advice{"no GPU was seen to work: check that the program uses them, and set idle to stop such a run early", []Alternative{}}
	case d.working == 1 && d.busyPercent < lightPercent:
		finding = fmt.Sprintf("peak %.0f GB and %.0f %% busy", math.Ceil(d.peakGB), d.busyPercent)
		// The program may count on bfloat16, and may be built with a CUDA that is too old for a Blackwell.
		fits = slices.DeleteFunc(planner.Fits(d.peakGB*headroom, market, rented.Capacity, "bf16"), func(f planner.Fit) bool {
			tooNew := planner.CardOf(f.GPU.Model).IsBlackwell() && !planner.CardOf(rented.Model).IsBlackwell()
			return f.Nodes > 1 || f.GPU.Count > 1 || tooNew || f.Sharers > rented.Sharers
		})
	case d.working < d.held:
		finding, fits = fmt.Sprintf("only %d of %d GPUs worked", d.working, d.held), fewer(d.working, rented, market)
	}
	return compare(finding, fits, rented, d.held)
}

// fewer returns the smallest machine that has enough GPUs of the rented model.
func fewer(gpus int, rented Rented, market placement.Market) []planner.Fit {
	for _, count := range market.Catalog.GPUCounts(rented.Model) {
		need := placement.Need{GPUs: []placement.GPUs{{Model: rented.Model, Count: count}}, Capacity: []placement.Capacity{rented.Capacity}}
		if offers := market.Offers(need); count >= gpus && len(offers) > 0 {
			return []planner.Fit{{
				GPU: spec.GPU{Model: rented.Model, Count: count}, Machine: offers[0].Machine, Region: offers[0].Region(), USDPerHour: offers[0].USDPerHour, Sharers: 1,
			}}
		}
	}
	return nil
}

// change says what the job would have to do differently. It is empty if nothing, as when only the price has fallen.
func change(fit planner.Fit, rented Rented, held int) string {
	has := fit.GPU == spec.GPU{Model: rented.Model, Count: held} || (fit.GPU.Model == rented.Model && slices.Contains(rented.Asked, fit.GPU))
	if !has {
		return "gpu: " + fit.GPU.String()
	}
	var changes []string
	if fit.Machine != rented.Machine {
		changes = append(changes, fmt.Sprintf("on %s (ask for no more cpus or memory than it has)", fit.Machine))
	}
	if fit.Region != rented.Region() {
		changes = append(changes, fmt.Sprintf("in %s instead of %s (set regions)", fit.Region, rented.Region()))
	}
	if len(changes) == 0 {
		return ""
	}
	return fmt.Sprintf("the same %s %s", fit.GPU, strings.Join(changes, " and "))
}

func compare(finding string, fits []planner.Fit, rented Rented, held int) *Advice {
	const shown = 2
	usdPerHour := rented.USDPerHour
	cents := func(usd float64) float64 { return math.Round(usd*100) / 100 }
	advice, options := &Advice{}, []string{}
	for _, fit := range fits {
		if fit.USDPerHour > usdPerHour*(1-leastSaving) || len(options) == shown {
			break
		}
		what := change(fit, rented, held)
		if what == "" {
			continue
		}
		a := Alternative{fit.GPU.String(), cents(fit.USDPerHour), cents(cents(usdPerHour) - cents(fit.USDPerHour)), fit.Sharers, fit.Machine, fit.Region}
		option := fmt.Sprintf("%s would do, for $%.2f an hour less ($%.2f against $%.2f)", what, a.SavingUSDPerHour, a.USDPerHour, usdPerHour)
		if a.Sharers > 1 {
			option += fmt.Sprintf(" with %d tasks to a GPU", a.Sharers)
		}
		advice.Alternatives, options = append(advice.Alternatives, a), append(options, option)
	}
	if len(options) == 0 {
		return nil
	}
	advice.Message = finding + ": " + strings.Join(options, "; or ") + ". Compare the speed on a short run."
	return advice
}

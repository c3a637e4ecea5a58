package verify

import (
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// These checks are about what costs and budgets rest on.

// priceRetry is more than the controller waits after it has asked for prices in vain.
const priceRetry = 2 * time.Hour

// spotPrices goes by what the controller has stored, which leaves out any price that is not plausible.
func spotPrices(e Evidence) Finding {
	if !e.Prices.Read {
		return e.Prices.unseen()
	}
	prices := e.Prices.Value
	switch {
	case prices.DueAt.IsZero():
		return notObserved("the sweep has yet to ask for prices")
	case prices.AsOf.IsZero() && prices.DueAt.After(e.BeganAt.Add(priceRetry)):
		return skipped("this deployment goes by the catalog's prices, and asks for none")
	}
	var shares []float64
	var missing []string
	home := e.Deployment.Regions[0]
	for _, machine := range e.Market.Catalog.Machines {
		listed := machine.Regions[home].Spot
		// Google has no history for attached GPUs, and the catalog no true Spot price for a machine without any.
		if listed == 0 || machine.AttachGPUs || machine.GPUs == 0 {
			continue
		}
		if price := prices.Spot[placement.PriceKey(machine.Type, home)]; price > 0 {
			shares = append(shares, 100*price/listed)
		} else {
			missing = append(missing, machine.Type)
		}
	}
	switch {
	case len(missing) > 0:
		return failed("Google gave no plausible price in %s for %s; the sweep's log says why", home, strings.Join(missing, ", "))
	case len(shares) == 0:
		return skipped("%s sells no machine that has a price history", home)
	default:
		return passed("Google priced %d machines in %s, at %.0f to %.0f %% of the catalog's Spot prices",
			len(shares), home, slices.Min(shares), slices.Max(shares))
	}
}

func runLimit(e Evidence) Finding {
	run := e.Runs[hangJob]
	_, launch := run.lastAttempt()
	vm := run.VM.Value
	if !run.VM.Read || launch == nil {
		return run.VM.unseen()
	}
	if vm.EndsAt.IsZero() {
		return failed("Compute names no time at which it will delete the VM")
	}
	life := vm.EndsAt.Sub(vm.StartedAt).Round(time.Second)
	if (life - time.Duration(launch.RunLimit)).Abs() > placement.GoogleTiming.Overrun {
		return failed("a VM with a run limit of %s was to be deleted %s after its start", launch.RunLimit, spec.Duration(life))
	}
	return passed("a VM with a run limit of %s was to be deleted %s after its start", launch.RunLimit, spec.Duration(life))
}

func billingTimes(e Evidence) Finding {
	run := e.Runs[firstJob]
	_, launch := run.lastAttempt()
	switch {
	case !run.worked() || !run.Record.Released || launch == nil:
		return run.unseen()
	case launch.StartGuessed:
		return failed("Compute did not say when the VM started")
	case launch.Metered.Doubt > 0:
		return failed("Compute's operations leave the VM's end in doubt by %s", short(time.Duration(launch.Metered.Doubt)))
	default:
		return passed("Compute dated the VM's start and its delete; it is counted for %s", short(time.Duration(launch.Metered.For)))
	}
}

func softDelete(e Evidence) Finding {
	switch keeping := e.Keeping.Value; {
	case !e.Keeping.Read:
		return e.Keeping.unseen()
	case keeping.SoftDelete > 0:
		return failed("what is deleted from the data bucket bills for another %s", spec.Duration(keeping.SoftDelete))
	case keeping.Versions:
		return failed("the data bucket keeps old versions, which bill")
	default:
		return passed("the data bucket has neither soft delete nor versions")
	}
}

package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// AlwaysOn is what it would cost to keep the peak fleet running on demand for a report's whole period.
type AlwaysOn struct {
	USD   float64 `json:"usd"`
	Fleet []Peak  `json:"fleet"`
}

// Peak is the most of one GPU model that was at work at once. A VM that boots beside the one it replaces does not count.
type Peak struct {
	GPU        string  `json:"gpu"`
	GPUs       int     `json:"gpus"`
	VMs        int     `json:"vms"`
	USDPerHour float64 `json:"usd_per_hour"`
}

// change is a launch that begins to work or, with a negative sign, ends.
type change struct {
	at     int64
	sign   int
	launch *Launch
}

func alwaysOn(entries []Entry, from, to time.Time) AlwaysOn {
	changes := map[string][]change{}
	for _, e := range entries {
		for i := range e.Launches {
			l := &e.Launches[i]
			for s := range l.Stretches {
				if begins, ends := later(s.From, from), earlier(s.To, to); s.Kind.isWork() && begins.Before(ends) {
					changes[l.GPU] = append(changes[l.GPU], change{begins.UnixNano(), 1, l}, change{ends.UnixNano(), -1, l})
				}
			}
		}
	}
	all := AlwaysOn{Fleet: []Peak{}}
	for _, model := range slices.Sorted(maps.Keys(changes)) {
		peak := peakOf(model, changes[model])
		all.Fleet, all.USD = append(all.Fleet, peak), all.USD+peak.USDPerHour*to.Sub(from).Hours()
	}
	round(&all.USD)
	return all
}

func peakOf(model string, changes []change) Peak {
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(cmp.Compare(a.at, b.at), a.sign-b.sign) })
	now, peak := Peak{GPU: model}, Peak{GPU: model}
	for _, c := range changes {
		vms := c.sign * c.launch.VMs
		now.VMs, now.GPUs, now.USDPerHour = now.VMs+vms, now.GPUs+vms*c.launch.GPUs, now.USDPerHour+float64(vms)*c.launch.OnDemandUSDPerHour
		if now.USDPerHour > peak.USDPerHour {
			peak = now
		}
	}
	round(&peak.USDPerHour)
	return peak
}

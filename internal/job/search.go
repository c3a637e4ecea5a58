package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/placement"
	"mayfly.dev/mayfly/internal/protocol"
	"mayfly.dev/mayfly/internal/spec"
)

// Search is the state of the hunt for a VM. It goes through every offer in a round, then backs off.
type Search struct {
	Since time.Time `json:"since,omitzero"`
	Round int       `json:"round,omitzero"`
	// Refused holds the keys of the offers ruled out in this round.
	Refused []string `json:"refused,omitempty"`
	// Hopeful is set when some refusal in this round may pass by itself.
	Hopeful bool      `json:"hopeful,omitzero"`
	RetryAt time.Time `json:"retry_at,omitzero"`
	// Last is the refusal that best explains the wait.
	Last Refusal `json:"last,omitzero"`
	// Abandoned means that another round would not help, or that time is up.
	Abandoned bool `json:"abandoned,omitzero"`
}

func (d *decider) offers() []placement.Offer {
	avoid := ""
	if a := d.lastAttempt(); a != nil {
		// It ended, or is ending, in a way that needs a new VM; the same zone may do the same again.
		avoid = d.Launch(a.Launch).Zone
	}
	return d.policy.Market.Offers(d.Job.Need(), avoid)
}

// search adds a launch for the best offer not yet refused. It returns nil when there is none to try now.
func (d *decider) search() *Launch {
	s := &d.Search
	if s.Abandoned || d.now.Before(s.RetryAt) {
		return nil
	}
	s.Since, s.RetryAt = cmp.Or(s.Since, d.now), time.Time{}
	for _, offer := range d.offers() {
		if !slices.Contains(s.Refused, offer.Key()) {
			return d.launch(offer)
		}
	}
	if !s.Hopeful || d.since(s.Since) >= d.policy.CapacityWait {
		s.Abandoned = true
		return nil
	}
	if d.since(s.Since) >= longWait {
		d.alert(AlertLongWait)
	}
	backoff := min(d.policy.FirstBackoff<<min(s.Round, 10), d.policy.MaxBackoff)
	*s = Search{Since: s.Since, Round: s.Round + 1, RetryAt: d.now.Add(backoff), Last: s.Last}
	d.backedOff = true
	return nil
}

func (d *decider) launch(offer placement.Offer) *Launch {
	d.LastLaunch++
	l := Launch{
		Number:      d.LastLaunch,
		Offer:       offer,
		RequestedAt: d.now,
		ExpiresAt:   d.now.Add(d.policy.CreateTimeout),
		RunLimit:    spec.Duration((d.timeLeft() + runLimitAllowance).Round(time.Second)),
		VMImage:     d.VMImage,
		Order:       protocol.Order{Sequence: 1},
	}
	if offer.Capacity == placement.Spot && !d.NoNotice {
		l.Notice = spec.Duration(preemptionNotice)
	}
	d.Launches = append(d.Launches, l)
	return &d.Launches[len(d.Launches)-1]
}

// noteRefusal rules out every offer that would be refused as this launch was.
func (d *decider) noteRefusal(l *Launch) {
	refusal := cmp.Or(l.Refusal, Refusal{Kind: RefusedUnexplained, Message: "Compute did not create the VM in time"})
	if refusal.Kind == RefusedNotice && l.Notice > 0 {
		d.NoNotice = true
		return
	}
	if refusal.Kind == RefusedImage {
		if d.VMImage = ""; l.VMImage != "" {
			return // The job's own image has been deleted. The template's is better than none.
		}
		refusal.Kind = RefusedSetup
	}
	s := &d.Search
	s.Refused = slices.Clone(s.Refused)
	// A subnet, a template or a location policy may be wrong in one region alone.
	regional := refusal.Kind == RefusedQuota || refusal.Kind == RefusedSetup
	for _, offer := range d.offers() {
		alike := refusal.Global || (offer.Region() == l.Region() && offer.Machine == l.Machine && offer.Capacity == l.Capacity)
		if offer.Key() == l.Key() || (regional && alike) {
			s.Refused = append(s.Refused, offer.Key())
		}
	}
	mayPass := refusal.Kind == RefusedStockout || refusal.Kind == RefusedUnexplained || (refusal.Kind == RefusedQuota && !refusal.ZeroLimit)
	if mayPass || s.Last.Kind == "" || (!s.Hopeful && regional) {
		s.Last = refusal
	}
	s.Hopeful = s.Hopeful || mayPass
}

// concludeSearch fails a job whose search has been abandoned.
func (d *decider) concludeSearch() {
	s := d.Search
	if !s.Abandoned {
		return
	}
	gaveUp := fmt.Sprintf("no VM with gpu %s could be had in any allowed zone", d.Job.GPU)
	if s.Hopeful {
		gaveUp += fmt.Sprintf(" for %s", spec.Duration(d.policy.CapacityWait))
	}
	switch s.Last.Kind {
	case "":
		d.finish(Failed, ReasonNoCapacity, gaveUp+": no enabled region sells it")
	case RefusedStockout, RefusedZone:
		d.finish(Failed, ReasonNoCapacity, gaveUp+": "+s.Last.Message)
	case RefusedQuota:
		d.finish(Failed, ReasonQuota, gaveUp+": "+s.Last.Message)
	case RefusedSetup, RefusedNotice, RefusedUnexplained:
		d.finish(Failed, ReasonInfrastructure, "Compute would not create the VM: "+s.Last.Message)
	}
}

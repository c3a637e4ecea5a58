package providertest

import (
	"testing"
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/test/fixture"
)

func TestTheMachinesOfTheStoriesKeepTheContract(t *testing.T) {
	for name, check := range Cases {
		t.Run(name, func(t *testing.T) {
			machines, soldOut := &fixture.Machines{Deployment: "test", Now: time.Now}, false
			check(t, Subject{
				Provider: machines, Deployment: protocol.Deployment{Name: "test"},
				Preempt: func(_ string, ref provider.Ref) { machines.End(ref, job.History{PreemptedAt: time.Now()}) },
				SellOut: func() { soldOut = true },
				Pause: func() {
					for _, m := range machines.Existing() {
						if soldOut {
							machines.Refuse(m.Ref, job.Refusal{Kind: job.RefusedStockout, Message: "sold out"})
						} else if m.State == job.VMStarting {
							machines.Start(m.Ref)
						}
					}
				},
			})
		})
	}
}

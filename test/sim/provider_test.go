package sim

import (
	"testing"
	"testing/synctest"
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/test/providertest"
)

func TestTheSimulatedCloudKeepsTheProvidersContract(t *testing.T) {
	for name, check := range providertest.Cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(1, map[*fault]float64{})
				defer time.Sleep(patience)
				defer w.do(w.end)
				check(t, providertest.Subject{
					Provider: computeClient{w.newActor("the contract", "", nil)}, Deployment: deployment,
					Pause:   func() { time.Sleep(time.Second) },
					Preempt: func(_ string, ref provider.Ref) { w.do(func() { w.compute.find(ref).preempt(w.roll("preempt"), 0) }) },
					SellOut: func() { w.do(func() { w.outages[longStockout] = span{time.Now(), time.Now().Add(time.Hour)} }) },
				})
			})
		})
	}
}

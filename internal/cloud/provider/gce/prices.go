package gce

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// SpotPrice implements provider.Provider.
func (c *Client) SpotPrice(ctx context.Context, machineType, region string) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	history, err := c.advice.CapacityHistory(ctx, &computepb.CapacityHistoryAdviceRequest{
		Project: c.deployment.Project, Region: region,
		CapacityHistoryRequestResource: &computepb.CapacityHistoryRequest{
			Types: []string{"PRICE"},
			InstanceProperties: &computepb.CapacityHistoryRequestInstanceProperties{
				MachineType: &machineType, Scheduling: &computepb.CapacityHistoryRequestInstancePropertiesScheduling{ProvisioningModel: new("SPOT")},
			},
		},
	})
	if err != nil {
		return 0, fmt.Errorf("read the price of %s in %s: %w", machineType, region, err)
	}
	var usd float64
	var newest time.Time
	for _, record := range history.GetPriceHistory() {
		price, since := record.GetListPrice(), parseTime(record.GetInterval().GetStartTime())
		if price.GetCurrencyCode() == "USD" && !since.Before(newest) && since.Before(time.Now()) {
			usd, newest = float64(price.GetUnits())+float64(price.GetNanos())/1e9, since
		}
	}
	return usd, nil
}

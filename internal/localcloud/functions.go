package localcloud

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"mayfly.dev/mayfly/functions"
	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/provider/providers"
	"mayfly.dev/mayfly/internal/controller"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/localcloud/compute"
	"mayfly.dev/mayfly/internal/localcloud/fault"
)

// The functions, the log sink and the scheduler have no API here. They serve every deployment whose
// resources exist: the built-in one, and any that Terraform has made.

// maxSweeps lets sweeps overlap, as they can on Google Cloud. There a deadline ends each within five intervals. Here
// the interval may be a fraction of a second, and on a busy machine they would pile up and slow each other without end.
const maxSweeps = 2

func (c *cloud) invoke(w http.ResponseWriter, r *http.Request) {
	connect := func() (*controller.Controller, error) { return c.controllerOf(r.Context(), r.PathValue("deployment")) }
	switch function := functions.Handlers(connect)[r.PathValue("function")]; {
	case function == nil:
		http.NotFound(w, r)
	case c.faults.Has(fault.FunctionsDown):
		http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
	default:
		function(w, r)
	}
}

// controllerOf gives the functions the controller that they have on Google Cloud, with only its
// pauses shortened to match a cloud whose VMs boot in a moment.
func (c *cloud) controllerOf(ctx context.Context, name string) (*controller.Controller, error) {
	description, err := c.storage.Get(protocol.BucketName(project, name, "control"), protocol.DeploymentName)
	if err != nil {
		return nil, err
	}
	c.settingsMu.Lock()
	defer c.settingsMu.Unlock()
	if warm := c.controllers[string(description)]; warm != nil {
		return warm, nil
	}
	var deployment protocol.Deployment
	if err := json.Unmarshal(description, &deployment); err != nil {
		return nil, err
	}
	access := cloudapi.WithToken(c.endpoint, c.tokens.of(account(name, roleController)))
	ctl, err := controller.Connect(context.WithoutCancel(ctx), access, deployment, providers.Connect, c.log)
	if err != nil {
		return nil, err
	}
	ctl.Patience = 3 * time.Second
	ctl.Policy.FirstBackoff, ctl.Policy.MaxBackoff, ctl.Policy.DeleteRetry = time.Second, 5*time.Second, time.Second
	ctl.Policy.SecondLook, ctl.Policy.Market.Timing = 2*time.Second, Timing
	c.settings.bound(&ctl.Policy)
	c.controllers[string(description)] = ctl
	return ctl, nil
}

// sink is the log sink: it exports system events, and the last entry of an insert or a delete, for Mayfly's VMs.
func (c *cloud) sink(entry compute.LogEntry) {
	_, instance, _ := strings.Cut(entry.ProtoPayload.ResourceName, "/instances/")
	vm, ours := protocol.ParseVMName(instance)
	if !ours || !entry.Operation.Last || c.faults.Has(fault.DropAudit) {
		return
	}
	data, err := json.Marshal(entry)
	if err == nil {
		c.logging.Add(entry.ProtoPayload.ResourceName, data)
		err = c.publishHint(topicName(protocol.ResourcePrefix(vm.Deployment)+"-hints"), data,
			map[string]string{"logging.googleapis.com/timestamp": entry.Timestamp.Format(time.RFC3339Nano)})
	}
	if err != nil {
		c.log.Error("log sink failed", "error", err)
	}
}

// schedule is Cloud Scheduler.
func (c *cloud) schedule(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.sweeps.C:
			if err := c.startSweeps(); err != nil && ctx.Err() == nil {
				c.log.Error("scheduler failed", "error", err)
			}
		}
	}
}

func (c *cloud) startSweeps() error {
	topics, err := c.pubsub.Topics()
	for _, topic := range topics {
		if name := topic.GetName(); err == nil && strings.HasPrefix(name, topicName(protocol.ResourcePrefix(""))) && strings.HasSuffix(name, "-sweep") {
			err = c.startSweep(name)
		}
	}
	return err
}

func (c *cloud) startSweep(topic string) error {
	underWay, err := c.pubsub.Unacknowledged(topic)
	if err == nil && underWay < maxSweeps {
		_, err = c.pubsub.Publish(topic, nil, map[string]string{"type": "sweep"})
	}
	return err
}

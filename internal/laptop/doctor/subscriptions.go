package doctor

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// route is a topic, with a subscription of the same name, and the function that it feeds.
type route struct{ topic, function string }

const deadLetters = "dead-letter"

var routes = []route{
	{"submit", "submit"}, {"operator", "submit"}, {"hints", "watch"}, {"rechecks", "recheck"}, {"sweep", "sweep"}, {topic: deadLetters},
}

func (e *exam) resourceName(kind string) string {
	return protocol.ResourcePrefix(e.Site.Name) + "-" + kind
}

func (e *exam) pubsubName(collection, name string) string {
	return fmt.Sprintf("projects/%s/%s/%s", e.project, collection, name)
}

func (e *exam) subscriptions(ctx context.Context) Finding {
	if worst := combine(each(routes, func(r route) Finding { return e.subscription(ctx, r) })); worst.Result != Pass {
		return worst
	}
	return passed("all %d deliver where they should, and never expire", len(routes))
}

func (e *exam) subscription(ctx context.Context, r route) Finding {
	name := e.resourceName(r.topic)
	sub, err := e.google.pubsub.Projects.Subscriptions.Get(e.pubsubName("subscriptions", name)).Context(ctx).Do()
	if cloudapi.StatusOf(err) == http.StatusNotFound {
		return failed(name+" does not exist", e.redeploy())
	} else if err != nil {
		return e.couldNotLook(err, "roles/pubsub.viewer")
	}
	parts := []Finding{passed("%s is sound", name)}
	demand := func(holds bool, otherwise string) {
		if !holds {
			parts = append(parts, failed(name+" "+otherwise, e.redeploy()))
		}
	}
	demand(sub.Topic == e.pubsubName("topics", name) && !sub.Detached, "is not attached to the topic of that name")
	// No policy at all means 31 idle days.
	demand(sub.ExpirationPolicy != nil && sub.ExpirationPolicy.Ttl == "", "expires when idle")
	if r.function == "" {
		return combine(parts)
	}
	demand(sub.DeadLetterPolicy != nil && sub.DeadLetterPolicy.DeadLetterTopic == e.pubsubName("topics", e.resourceName(deadLetters)),
		"does not send dead letters to "+e.resourceName(deadLetters))
	pushes := sub.PushConfig != nil && sub.PushConfig.PushEndpoint != ""
	if demand(pushes, "does not push"); pushes {
		demand(sub.PushConfig.OidcToken != nil, "does not sign its pushes")
		parts = append(parts, e.reaches(ctx, name, sub.PushConfig.PushEndpoint, e.resourceName(r.function)))
	}
	return combine(parts)
}

func (e *exam) reaches(ctx context.Context, subscription, endpoint, name string) Finding {
	function, err := e.google.functions.Projects.Locations.Functions.Get(fmt.Sprintf("projects/%s/locations/%s/functions/%s", e.project, e.deployment.Regions[0], name)).Context(ctx).Do()
	// A function answers at two addresses: its own, and its Cloud Run service's.
	switch endpoint = strings.TrimSuffix(endpoint, "/"); {
	case cloudapi.StatusOf(err) == http.StatusNotFound:
		return failed(fmt.Sprintf("the function %s does not exist", name), e.redeploy())
	case err != nil:
		return e.couldNotLook(err, "roles/cloudfunctions.viewer")
	case endpoint == function.Url || (function.ServiceConfig != nil && endpoint == function.ServiceConfig.Uri):
		return passed("%s pushes to %s", subscription, name)
	default:
		return failed(fmt.Sprintf("%s pushes to %s, not to the function %s", subscription, endpoint, name), e.redeploy())
	}
}

package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/googleapi"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

// What Pub/Sub adds to a message that it gives up on. The message also gets a new ID and publish time.
const (
	sourceAttribute     = "CloudPubSubDeadLetterSourceSubscription"
	deliveriesAttribute = "CloudPubSubDeadLetterSourceDeliveryCount"
	sourceTimeAttribute = "CloudPubSubDeadLetterSourceTopicPublishTime"
)

const (
	// pullWait ends a pull, which Pub/Sub holds open when it has nothing to give.
	pullWait = 10 * time.Second
	// leaseSeconds keeps a pulled message from coming again while the rest are pulled and dealt with.
	leaseSeconds = 120
	// batchSize keeps a request's ack IDs well under Pub/Sub's 512 kB.
	batchSize = 500
	// emptyPulls in a row are taken for the end, as one can be empty while messages wait.
	emptyPulls = 3
)

// DeadLetter is a message that a function kept failing on. Its ID is the dead letter's own, while its
// Subscription and PublishedAt are those of the original.
type DeadLetter struct {
	Message
	Deliveries int
	ackID      string
}

func deadLetterOf(received *pubsubpb.ReceivedMessage) DeadLetter {
	m := received.GetMessage()
	attributes := m.GetAttributes()
	letter := DeadLetter{ackID: received.GetAckId(), Message: Message{
		ID: m.GetMessageId(), Data: m.GetData(), Attributes: attributes,
		PublishedAt: m.GetPublishTime().AsTime(), Subscription: shortName(attributes[sourceAttribute]),
	}}
	letter.Deliveries, _ = strconv.Atoi(attributes[deliveriesAttribute]) // Only to show.
	if at, err := time.Parse(time.RFC3339Nano, attributes[sourceTimeAttribute]); err == nil {
		letter.PublishedAt = at.UTC()
	}
	return letter
}

func shortName(resource string) string { return resource[strings.LastIndexByte(resource, '/')+1:] }

// DeadLetters is the subscription that holds them. Pub/Sub cannot list messages, so they are leased, and then
// either removed or released.
type DeadLetters struct {
	name          string
	subscriptions *pubsub.SubscriptionAdminClient
	leased        map[string]DeadLetter
}

// NewDeadLetters connects through the REST API.
func NewDeadLetters(ctx context.Context, access cloudapi.Access, project, subscription string) (*DeadLetters, error) {
	subscriptions, err := pubsub.NewSubscriptionAdminRESTClient(ctx, access.Options("")...)
	if err != nil {
		return nil, fmt.Errorf("connect to Pub/Sub: %w", err)
	}
	name := fmt.Sprintf("projects/%s/subscriptions/%s", project, subscription)
	return &DeadLetters{name: name, subscriptions: subscriptions, leased: map[string]DeadLetter{}}, nil
}

// Lease returns the dead letters, oldest first. Call Release afterwards, even after an error.
func (d *DeadLetters) Lease(ctx context.Context) ([]DeadLetter, error) {
	// A pull that times out means "no more" only if Pub/Sub is known to answer.
	reach, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := d.subscriptions.GetSubscription(reach, &pubsubpb.GetSubscriptionRequest{Subscription: d.name}); err != nil {
		return nil, wrap("find "+shortName(d.name), err)
	}
	for empty := 0; empty < emptyPulls; empty++ {
		known := len(d.leased)
		pulled, timedOut, err := d.pull(ctx)
		if err == nil {
			err = d.setDeadline(ctx, pulled, leaseSeconds)
		}
		if err != nil {
			return nil, err
		}
		if timedOut {
			break
		}
		if len(d.leased) > known {
			empty = -1
		}
	}
	return slices.SortedFunc(maps.Values(d.leased), func(a, b DeadLetter) int {
		return cmp.Or(a.PublishedAt.Compare(b.PublishedAt), cmp.Compare(a.ID, b.ID))
	}), nil
}

func (d *DeadLetters) pull(ctx context.Context) (letters []DeadLetter, timedOut bool, err error) {
	waiting, cancel := context.WithTimeout(ctx, pullWait)
	defer cancel()
	// Not retried: failures that used up the wait would pass for an empty subscription.
	once := gax.WithRetry(func() gax.Retryer { return nil })
	reply, err := d.subscriptions.Pull(waiting, &pubsubpb.PullRequest{Subscription: d.name, MaxMessages: batchSize}, once)
	refusal, answered := errors.AsType[*googleapi.Error](err)
	if ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || (answered && refusal.Code == http.StatusGatewayTimeout)) {
		return nil, true, nil
	}
	for _, received := range reply.GetReceivedMessages() {
		letter := deadLetterOf(received)
		letters, d.leased[letter.ID] = append(letters, letter), letter
	}
	return letters, false, wrap("pull from "+shortName(d.name), err)
}

// Remove deletes leased letters for good.
func (d *DeadLetters) Remove(ctx context.Context, letters []DeadLetter) error {
	err := inBatches(ctx, letters, func(ctx context.Context, ackIDs []string) error {
		return d.subscriptions.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: d.name, AckIds: ackIDs})
	})
	if err != nil {
		return wrap("remove from "+shortName(d.name), err)
	}
	for _, letter := range letters {
		delete(d.leased, letter.ID)
	}
	return nil
}

// Release lets the next reader see the letters that were not removed. It works even once ctx has ended.
func (d *DeadLetters) Release(ctx context.Context) error {
	defer clear(d.leased)
	return d.setDeadline(context.WithoutCancel(ctx), slices.Collect(maps.Values(d.leased)), 0)
}

func (d *DeadLetters) setDeadline(ctx context.Context, letters []DeadLetter, seconds int32) error {
	return wrap("change a lease on "+shortName(d.name), inBatches(ctx, letters, func(ctx context.Context, ackIDs []string) error {
		return d.subscriptions.ModifyAckDeadline(ctx, &pubsubpb.ModifyAckDeadlineRequest{Subscription: d.name, AckIds: ackIDs, AckDeadlineSeconds: seconds})
	}))
}

func inBatches(ctx context.Context, letters []DeadLetter, call func(ctx context.Context, ackIDs []string) error) error {
	for batch := range slices.Chunk(letters, batchSize) {
		ackIDs := make([]string, len(batch))
		for i, letter := range batch {
			ackIDs[i] = letter.ackID
		}
		bounded, cancel := context.WithTimeout(ctx, callTimeout)
		err := call(bounded, ackIDs)
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

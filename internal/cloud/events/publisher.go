package events

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/googleapi"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

const callTimeout = 30 * time.Second

// The kinds of error that callers tell apart.
var (
	ErrDenied   = errors.New("permission denied")
	ErrNotFound = errors.New("not found")
)

func wrap(doing string, err error) error {
	reply, answered := errors.AsType[*googleapi.Error](err)
	switch {
	case err == nil:
		return nil
	case answered && reply.Code == http.StatusForbidden:
		return fmt.Errorf("%s: %w: %w", doing, ErrDenied, err)
	case answered && reply.Code == http.StatusNotFound:
		return fmt.Errorf("%s: %w: %w", doing, ErrNotFound, err)
	default:
		return fmt.Errorf("%s: %w", doing, err)
	}
}

// Publisher publishes to a project's topics. It does not batch: a function's CPU is throttled once it
// has answered, so nothing may be left in a buffer.
type Publisher struct {
	project string
	topics  *pubsub.TopicAdminClient
}

// NewPublisher connects through the REST API.
func NewPublisher(ctx context.Context, access cloudapi.Access, project string) (*Publisher, error) {
	topics, err := pubsub.NewTopicAdminRESTClient(ctx, access.Options("")...)
	if err != nil {
		return nil, fmt.Errorf("connect to Pub/Sub: %w", err)
	}
	return &Publisher{project: project, topics: topics}, nil
}

// Publish returns the message's ID once Pub/Sub has it.
func (p *Publisher) Publish(ctx context.Context, topic string, data []byte, attributes map[string]string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := p.topics.Publish(ctx, &pubsubpb.PublishRequest{
		Topic:    fmt.Sprintf("projects/%s/topics/%s", p.project, topic),
		Messages: []*pubsubpb.PubsubMessage{{Data: data, Attributes: attributes}},
	})
	if err != nil {
		return "", wrap("publish to "+topic, err)
	}
	if len(reply.GetMessageIds()) != 1 {
		return "", fmt.Errorf("publish to %s: the reply holds no message ID", topic)
	}
	return reply.GetMessageIds()[0], nil
}

package pubsub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/googleapis/gax-go/v2"
)

const (
	defaultMaxAttempts = 5
	// leastBackoff stands in for "immediately", which is Pub/Sub's word without a retry policy.
	leastBackoff = 100 * time.Millisecond
)

// Any other status, 4xx included, brings the message again.
var acknowledgements = []int{http.StatusProcessing, http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent}

var pushClient = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: maxWindow},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// dispatch starts pushing a delivery, if its subscription pushes. It needs mu held.
func (s *Service) dispatch(d *delivery) {
	sub := s.subscriptions[d.Subscription]
	if sub == nil || sub.GetPushConfig().GetPushEndpoint() == "" {
		return
	}
	s.pushes.Go(func() {
		if err := s.deliver(sub, d); err != nil {
			s.log.Error("delivery failed", "subscription", d.Subscription, "error", err)
		}
	})
}

func (s *Service) deliver(sub *subscription, d *delivery) error {
	backoff := max(sub.GetRetryPolicy().GetMinimumBackoff().AsDuration(), leastBackoff)
	for {
		d.Attempts++
		acknowledged := s.push(sub, *d)
		switch limit := cmp.Or(int(sub.GetDeadLetterPolicy().GetMaxDeliveryAttempts()), defaultMaxAttempts); {
		case acknowledged:
			return s.backlog.Delete(d.key())
		case s.ctx.Err() != nil:
			return nil //nolint:nilerr // The cloud is stopping; the message stays in the backlog.
		case sub.GetDeadLetterPolicy() != nil && d.Attempts >= limit:
			return s.deadLetter(sub, d)
		}
		if kept, err := s.keep(d); err != nil || !kept || gax.Sleep(s.ctx, backoff) != nil {
			return err
		}
		backoff = max(min(backoff*2, sub.GetRetryPolicy().GetMaximumBackoff().AsDuration()), leastBackoff)
	}
}

// keep stores a delivery's count of attempts, unless its subscription has been deleted.
func (s *Service) keep(d *delivery) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subscriptions[d.Subscription] == nil {
		return false, nil
	}
	return true, s.backlog.Put(d.key(), d)
}

func (s *Service) push(sub *subscription, d delivery) (acknowledged bool) {
	if !sub.flow.begin(s.ctx) {
		return false
	}
	defer func() { sub.flow.end(acknowledged) }()
	if sub.GetDeadLetterPolicy() == nil {
		d.Attempts = 0 // Pub/Sub counts only for a dead-letter policy.
	}
	body, err := json.Marshal(d)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(s.ctx, time.Duration(sub.GetAckDeadlineSeconds())*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, sub.GetPushConfig().GetPushEndpoint(), bytes.NewReader(body))
	if err != nil {
		return false
	}
	request.Header.Set("Content-Type", "application/json")
	if token := s.sign(sub.GetPushConfig()); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := pushClient.Do(request)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return slices.Contains(acknowledgements, reply.StatusCode)
}

func (s *Service) deadLetter(sub *subscription, d *delivery) error {
	project, name, _ := strings.Cut(strings.TrimPrefix(sub.GetName(), "projects/"), "/subscriptions/")
	attributes := map[string]string{}
	maps.Copy(attributes, d.Message.Attributes)
	maps.Copy(attributes, map[string]string{
		"CloudPubSubDeadLetterSourceDeliveryCount":       strconv.Itoa(d.Attempts),
		"CloudPubSubDeadLetterSourceSubscription":        name,
		"CloudPubSubDeadLetterSourceSubscriptionProject": project,
		"CloudPubSubDeadLetterSourceTopicPublishTime":    d.Message.PublishTime.Format("2006-01-02T15:04:05.000-07:00"),
	})
	if _, err := s.Publish(sub.GetDeadLetterPolicy().GetDeadLetterTopic(), d.Message.Data, attributes); err != nil {
		return err
	}
	return s.backlog.Delete(d.key())
}

// Unacknowledged counts a topic's messages that are being pushed, or will be again.
func (s *Service) Unacknowledged(topic string) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for name, sub := range s.subscriptions {
		if sub.GetTopic() != topic || sub.GetPushConfig().GetPushEndpoint() == "" {
			continue
		}
		backlog, err := s.backlog.All(name + "/")
		if err != nil {
			return 0, err
		}
		count += len(backlog)
	}
	return count, nil
}

// Package pubsub is Pub/Sub's REST API: topics, and push and pull subscriptions with backoff and dead letters.
package pubsub

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"mayfly.dev/mayfly/internal/localcloud/rest"
	"mayfly.dev/mayfly/internal/localcloud/state"
)

const (
	defaultAckSeconds = 10
	maxMessageBytes   = 10_000_000
)

// Service is Pub/Sub.
type Service struct {
	// ctx ends the pushes.
	ctx context.Context
	log *slog.Logger
	// sign returns the bearer token of a push, if its endpoint should have one.
	sign func(config *pb.PushConfig) string

	mu            sync.Mutex
	topics        state.Table[pb.Topic]
	configs       state.Table[pb.Subscription]
	backlog       state.Table[delivery]
	subscriptions map[string]*subscription
	lastID        int64
	pushes        sync.WaitGroup
}

type subscription struct {
	*pb.Subscription
	flow *flow
	// leases holds when each pulled message comes due again.
	leases map[string]time.Time
}

// message is a message in the form of a push, which gives its ID and time under two names.
type message struct {
	Attributes       map[string]string `json:"attributes,omitempty"`
	Data             []byte            `json:"data,omitempty"`
	ID               string            `json:"messageId"`
	SnakeID          string            `json:"message_id"`
	PublishTime      time.Time         `json:"publishTime"`
	SnakePublishTime time.Time         `json:"publish_time"`
}

// delivery is a message that one subscription has yet to see acknowledged.
type delivery struct {
	Subscription string  `json:"subscription"`
	Message      message `json:"message"`
	Attempts     int     `json:"deliveryAttempt,omitzero"`
}

func (d *delivery) key() string { return d.Subscription + "/" + d.Message.ID }

// New loads the subscriptions.
func New(ctx context.Context, db *state.DB, log *slog.Logger, sign func(*pb.PushConfig) string) (*Service, error) {
	s := &Service{
		ctx: ctx, log: log, sign: sign, subscriptions: map[string]*subscription{},
		topics:  state.NewTable[pb.Topic](db, "topics"),
		configs: state.NewTable[pb.Subscription](db, "subscriptions"),
		backlog: state.NewTable[delivery](db, "backlog"),
	}
	configs, err := s.configs.All("")
	if err != nil {
		return nil, err
	}
	for _, config := range configs {
		s.subscriptions[config.GetName()] = newSubscription(config)
	}
	return s, nil
}

// Resume takes up the pushes that an earlier process left unacknowledged. Call it before anything is published.
func (s *Service) Resume() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	backlog, err := s.backlog.All("")
	for _, d := range backlog {
		s.dispatch(d)
	}
	return err
}

// Wait returns once the context has ended and every push with it.
func (s *Service) Wait() {
	<-s.ctx.Done()
	// A dispatch that began before the end has registered its push once the lock is free.
	s.mu.Lock()
	clear(s.subscriptions)
	s.mu.Unlock()
	s.pushes.Wait()
}

func newSubscription(config *pb.Subscription) *subscription {
	return &subscription{Subscription: config, flow: newFlow(config.GetRetryPolicy().GetMaximumBackoff().AsDuration()), leases: map[string]time.Time{}}
}

// Register adds the service's routes.
func (s *Service) Register(mux *http.ServeMux) {
	const topics, subscriptions = "/v1/projects/{project}/topics", "/v1/projects/{project}/subscriptions"
	for pattern, handler := range map[string]rest.Handler{
		"GET " + topics:                       s.listTopics,
		"PUT " + topics + "/{name}":           s.putTopic,
		"GET " + topics + "/{name}":           func(r *http.Request) (any, error) { return s.topic(resourceOf(r)) },
		"PATCH " + topics + "/{name}":         s.patchTopic,
		"DELETE " + topics + "/{name}":        s.deleteTopic,
		"POST " + topics + "/{name}":          s.publish,
		"GET " + subscriptions:                s.listSubscriptions,
		"PUT " + subscriptions + "/{name}":    s.putSubscription,
		"GET " + subscriptions + "/{name}":    s.withSubscription(func(sub *subscription, _ *http.Request) (any, error) { return sub.Subscription, nil }),
		"DELETE " + subscriptions + "/{name}": s.withSubscription(s.deleteSubscription),
		"POST " + subscriptions + "/{name}":   s.withSubscription(s.consume),
	} {
		mux.Handle(pattern, handler)
	}
}

// resourceOf returns the full name in a request's path, without a method such as :publish.
func resourceOf(r *http.Request) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), ":")
	return name
}

func notFound(name string) error {
	return rest.Status(http.StatusNotFound, "Resource not found (resource=%s).", name[strings.LastIndexByte(name, '/')+1:])
}

func alreadyExists(name string) error {
	return rest.Status(http.StatusConflict, "Resource already exists in the project (resource=%s).", name[strings.LastIndexByte(name, '/')+1:])
}

func (s *Service) topic(name string) (*pb.Topic, error) {
	topic, err := s.topics.Get(name)
	if err == nil && topic == nil {
		err = notFound(name)
	}
	return topic, err
}

// CreateTopic adds a topic.
func (s *Service) CreateTopic(topic *pb.Topic) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.topic(topic.GetName()); err == nil {
		return alreadyExists(topic.GetName())
	}
	return s.topics.Put(topic.GetName(), topic)
}

func (s *Service) putTopic(r *http.Request) (any, error) {
	topic := &pb.Topic{}
	if err := rest.Decode(r, topic); err != nil {
		return nil, err
	}
	topic.Name = resourceOf(r)
	return topic, s.CreateTopic(topic)
}

// patchTopic changes labels, which is all that a local topic has.
func (s *Service) patchTopic(r *http.Request) (any, error) {
	request := &pb.UpdateTopicRequest{}
	topic, err := s.topic(resourceOf(r))
	if err := cmp.Or(err, rest.Decode(r, request)); err != nil {
		return nil, err
	}
	topic.Labels = request.GetTopic().GetLabels()
	return topic, s.topics.Put(topic.GetName(), topic)
}

func (s *Service) deleteTopic(r *http.Request) (any, error) {
	topic, err := s.topic(resourceOf(r))
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.topics.Delete(topic.GetName())
}

// Topics returns every topic.
func (s *Service) Topics() ([]*pb.Topic, error) { return s.topics.All("") }

func (s *Service) listTopics(r *http.Request) (any, error) {
	topics, err := s.topics.All(resourceOf(r) + "/")
	return &pb.ListTopicsResponse{Topics: topics}, err
}

// SetSubscription adds a subscription, or changes one and keeps its backlog.
func (s *Service) SetSubscription(config *pb.Subscription) error {
	if endpoint := config.GetPushConfig().GetPushEndpoint(); endpoint != "" && !onLoopback(endpoint) {
		return rest.Status(http.StatusBadRequest, "The local cloud pushes to loopback addresses only, not to %s.", endpoint)
	}
	if _, err := s.topic(config.GetTopic()); err != nil {
		return err
	}
	config.AckDeadlineSeconds, config.State = cmp.Or(config.GetAckDeadlineSeconds(), defaultAckSeconds), pb.Subscription_ACTIVE
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscriptions[config.GetName()] = newSubscription(config)
	return s.configs.Put(config.GetName(), config)
}

func onLoopback(endpoint string) bool {
	parsed, err := url.Parse(endpoint)
	return err == nil && (parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback())
}

func (s *Service) putSubscription(r *http.Request) (any, error) {
	config := &pb.Subscription{}
	if err := rest.Decode(r, config); err != nil {
		return nil, err
	}
	config.Name = resourceOf(r)
	if existing, err := s.configs.Get(config.GetName()); err != nil || existing != nil {
		return nil, cmp.Or(err, alreadyExists(config.GetName()))
	}
	return config, s.SetSubscription(config)
}

func (s *Service) listSubscriptions(r *http.Request) (any, error) {
	configs, err := s.configs.All(resourceOf(r) + "/")
	return &pb.ListSubscriptionsResponse{Subscriptions: configs}, err
}

func (s *Service) withSubscription(handle func(*subscription, *http.Request) (any, error)) rest.Handler {
	return func(r *http.Request) (any, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		sub := s.subscriptions[resourceOf(r)]
		if sub == nil {
			return nil, notFound(resourceOf(r))
		}
		return handle(sub, r)
	}
}

func (s *Service) deleteSubscription(sub *subscription, _ *http.Request) (any, error) {
	backlog, err := s.backlog.All(sub.GetName() + "/")
	for _, d := range backlog {
		err = cmp.Or(err, s.backlog.Delete(d.key()))
	}
	delete(s.subscriptions, sub.GetName())
	return &emptypb.Empty{}, cmp.Or(err, s.configs.Delete(sub.GetName()))
}

func (s *Service) publish(r *http.Request) (any, error) {
	if !strings.HasSuffix(r.URL.Path, ":publish") {
		return nil, notFound(r.URL.Path)
	}
	request, reply := &pb.PublishRequest{}, &pb.PublishResponse{}
	if err := rest.Decode(r, request); err != nil {
		return nil, err
	}
	unfit := func(m *pb.PubsubMessage) bool {
		return (len(m.GetData()) == 0 && len(m.GetAttributes()) == 0) || len(m.GetData()) > maxMessageBytes
	}
	if len(request.GetMessages()) == 0 || slices.ContainsFunc(request.GetMessages(), unfit) {
		return nil, rest.Status(http.StatusBadRequest, "Each message must contain either non-empty data, of at most 10 MB, or at least one attribute.")
	}
	for _, m := range request.GetMessages() {
		id, err := s.Publish(resourceOf(r), m.GetData(), m.GetAttributes())
		if err != nil {
			return nil, err
		}
		reply.MessageIds = append(reply.MessageIds, id)
	}
	return reply, nil
}

// Publish stores a message for each of a topic's subscriptions, and returns its ID.
func (s *Service) Publish(topic string, data []byte, attributes map[string]string) (string, error) {
	if _, err := s.topic(topic); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now().UTC().Truncate(time.Millisecond)
	s.lastID = max(s.lastID+1, now.UnixMicro()*10)
	id := strconv.FormatInt(s.lastID, 10)
	m := message{Attributes: maps.Clone(attributes), Data: data, ID: id, SnakeID: id, PublishTime: now, SnakePublishTime: now}
	for name, sub := range s.subscriptions {
		if sub.GetTopic() != topic {
			continue
		}
		d := &delivery{Subscription: name, Message: m}
		if err := s.backlog.Put(d.key(), d); err != nil {
			return "", err
		}
		s.dispatch(d)
	}
	return id, nil
}

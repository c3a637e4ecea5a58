package pubsub

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

const (
	// ackPrefix keeps a client from passing a message's ID off as its ack ID.
	ackPrefix = "ack-"
	// maxPulled is low, as Pub/Sub may return fewer messages than it holds and was asked for.
	maxPulled = 3
)

// consume serves the methods of a pull subscription.
func (s *Service) consume(sub *subscription, r *http.Request) (any, error) {
	if sub.GetPushConfig().GetPushEndpoint() != "" {
		return nil, rest.Status(http.StatusBadRequest, "This method is not supported for this subscription type.")
	}
	switch _, method, _ := strings.Cut(r.PathValue("name"), ":"); method {
	case "pull":
		return s.pull(sub, r)
	case "acknowledge":
		request := &pb.AcknowledgeRequest{}
		err := rest.Decode(r, request)
		ids, idErr := messageIDs(request.GetAckIds())
		err = cmp.Or(err, idErr)
		for _, id := range ids {
			delete(sub.leases, id)
			err = cmp.Or(err, s.backlog.Delete(sub.GetName()+"/"+id))
		}
		return &emptypb.Empty{}, err
	case "modifyAckDeadline":
		request := &pb.ModifyAckDeadlineRequest{}
		err := rest.Decode(r, request)
		ids, idErr := messageIDs(request.GetAckIds())
		err = cmp.Or(err, idErr)
		for _, id := range ids {
			sub.lease(id, request.GetAckDeadlineSeconds())
		}
		return &emptypb.Empty{}, err
	default:
		return nil, notFound(r.URL.Path)
	}
}

func messageIDs(ackIDs []string) ([]string, error) {
	if len(ackIDs) == 0 {
		return nil, rest.Status(http.StatusBadRequest, "You have not specified an ack ID in the request.")
	}
	var ids []string
	for _, ackID := range ackIDs {
		id, ok := strings.CutPrefix(ackID, ackPrefix)
		if !ok {
			return nil, rest.Status(http.StatusBadRequest, "You have passed an invalid ack ID to the service (ack_id=%s).", ackID)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (sub *subscription) lease(id string, seconds int32) {
	sub.leases[id] = time.Now().Add(time.Duration(seconds) * time.Second)
}

func (s *Service) pull(sub *subscription, r *http.Request) (any, error) {
	request, reply := &pb.PullRequest{}, &pb.PullResponse{}
	if err := rest.Decode(r, request); err != nil {
		return nil, err
	}
	if request.GetMaxMessages() <= 0 {
		return nil, rest.Status(http.StatusBadRequest, "You have passed an invalid argument to the service (argument=max_messages).")
	}
	return reply, s.backlog.Scan(sub.GetName()+"/", "", func(_ string, d *delivery) bool {
		if m := d.Message; !time.Now().Before(sub.leases[m.ID]) {
			sub.lease(m.ID, sub.GetAckDeadlineSeconds())
			reply.ReceivedMessages = append(reply.ReceivedMessages, &pb.ReceivedMessage{AckId: ackPrefix + m.ID, Message: &pb.PubsubMessage{
				Data: m.Data, Attributes: m.Attributes, MessageId: m.ID, PublishTime: timestamppb.New(m.PublishTime),
			}})
		}
		return len(reply.GetReceivedMessages()) < min(int(request.GetMaxMessages()), maxPulled)
	})
}

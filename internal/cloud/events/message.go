// Package events is the adapter for Pub/Sub: it decodes what is pushed, and publishes.
package events

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// Message is one pushed Pub/Sub message.
type Message struct {
	ID          string            `json:"messageId"`
	Data        []byte            `json:"data"`
	Attributes  map[string]string `json:"attributes"`
	PublishedAt time.Time         `json:"publishTime"`
	// Subscription is the short name of the one that pushed the message. Pub/Sub sets it, so no publisher can.
	Subscription string `json:"-"`
}

// Original gives a replayed message the ID and the time that its attributes name. It can only move back in time.
func (m Message) Original() (Message, error) {
	original := m
	if id, ok := m.Attributes[protocol.ReplayOfAttribute]; ok {
		if original.ID = id; !messageIDPattern.MatchString(id) {
			return m, fmt.Errorf("the attribute %s is %.80q, which is no message's ID", protocol.ReplayOfAttribute, id)
		}
	}
	if text, ok := m.Attributes[protocol.PublishedAtAttribute]; ok {
		at, err := time.Parse(time.RFC3339Nano, text)
		if err != nil || at.Unix() <= 0 {
			return m, fmt.Errorf("the attribute %s is %.80q; write a time such as 2026-12-01T08:01:02Z", protocol.PublishedAtAttribute, text)
		}
		if at.Before(m.PublishedAt) {
			original.PublishedAt = at.UTC()
		}
	}
	return original, nil
}

// maxPushBytes holds Pub/Sub's largest message, 10 MB, in base64.
const maxPushBytes = 16 << 20

// The ID becomes part of object names and job IDs. Pub/Sub's are digits.
var messageIDPattern = regexp.MustCompile(`^[a-z0-9_-]{1,60}$`)

// DecodePush reads the body of a push request.
func DecodePush(body io.Reader) (Message, error) {
	var push struct {
		Message      *Message `json:"message"`
		Subscription string   `json:"subscription"`
	}
	if err := decodeInTurn(body, &push); err != nil {
		return Message{}, fmt.Errorf("decode the push: %w", err)
	}
	message := push.Message
	if message == nil || !messageIDPattern.MatchString(message.ID) {
		return Message{}, errors.New("decode the push: it holds no message with an ID")
	}
	message.Subscription = shortName(push.Subscription)
	// Go reads some times that it will not write, and this one is stored with the job.
	if _, err := message.PublishedAt.MarshalJSON(); err != nil {
		return Message{}, fmt.Errorf("decode the push: %w", err)
	}
	return *message, nil
}

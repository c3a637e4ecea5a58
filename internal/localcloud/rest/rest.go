// Package rest holds what the local cloud's services share of Google's HTTP conventions.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// maxBody holds Pub/Sub's largest request, 10 MB, in base64.
const maxBody = 14 << 20

// Error is a refusal in Google's form. Compute and Storage give a reason; newer APIs give a status.
type Error struct {
	Code    int
	Domain  string
	Reason  string
	Status  string
	Message string
	// Cause is the reason in an ErrorInfo, which is added to the refusals that all APIs share.
	Cause string
}

func (e *Error) Error() string { return e.Message }

// Reasoned makes an error of the kind that Compute and Storage return.
func Reasoned(code int, reason, format string, args ...any) *Error {
	return &Error{Code: code, Domain: "global", Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Invalid is the 400 of Compute and Storage.
func Invalid(format string, args ...any) *Error {
	return Reasoned(http.StatusBadRequest, "invalid", format, args...)
}

var statuses = map[int]string{
	http.StatusBadRequest:          "INVALID_ARGUMENT",
	http.StatusUnauthorized:        "UNAUTHENTICATED",
	http.StatusForbidden:           "PERMISSION_DENIED",
	http.StatusNotFound:            "NOT_FOUND",
	http.StatusConflict:            "ALREADY_EXISTS",
	http.StatusInternalServerError: "INTERNAL",
	http.StatusServiceUnavailable:  "UNAVAILABLE",
}

// Status makes an error of the kind that Pub/Sub and Secret Manager return.
func Status(code int, format string, args ...any) *Error {
	return &Error{Code: code, Status: statuses[code], Message: fmt.Sprintf(format, args...)}
}

// ErrorBody is the JSON of an Error.
type ErrorBody struct {
	Error struct {
		Code    int         `json:"code"`
		Message string      `json:"message"`
		Errors  []errorItem `json:"errors,omitempty"`
		Status  string      `json:"status,omitzero"`
		Details []errorInfo `json:"details,omitempty"`
	} `json:"error"`
}

type errorInfo struct {
	Type   string `json:"@type"`
	Reason string `json:"reason"`
	Domain string `json:"domain"`
}

type errorItem struct {
	Message string `json:"message"`
	Domain  string `json:"domain"`
	Reason  string `json:"reason"`
}

// WriteError answers with an error. One that is no *Error is a 500.
func WriteError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		refusal = Status(http.StatusInternalServerError, "%v", err)
	}
	var body ErrorBody
	body.Error.Code, body.Error.Message, body.Error.Status = refusal.Code, refusal.Message, refusal.Status
	if refusal.Reason != "" {
		body.Error.Errors = []errorItem{{Message: refusal.Message, Domain: refusal.Domain, Reason: refusal.Reason}}
	}
	if refusal.Cause != "" {
		body.Error.Details = []errorInfo{{"type.googleapis.com/google.rpc.ErrorInfo", refusal.Cause, "googleapis.com"}}
	}
	write(w, refusal.Code, body)
}

// Handler answers with a value to encode, or nil for 204.
type Handler func(r *http.Request) (any, error)

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply, err := h(r)
	Reply(w, reply, err)
}

// Reply answers with a value or an error.
func Reply(w http.ResponseWriter, reply any, err error) {
	switch {
	case err != nil:
		WriteError(w, err)
	case reply == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		write(w, http.StatusOK, reply)
	}
}

func write(w http.ResponseWriter, code int, value any) {
	data, err := Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.WriteHeader(code)
	_, _ = w.Write(append(data, '\n')) // A client that has gone needs no answer.
}

// Marshal encodes a protocol buffer by its own rules, and anything else as plain JSON.
func Marshal(value any) ([]byte, error) {
	if message, ok := value.(proto.Message); ok {
		data, err := protojson.Marshal(message)
		if err != nil {
			return nil, err
		}
		value = json.RawMessage(data) // protojson's spacing varies on purpose.
	}
	return json.MarshalIndent(value, "", "  ")
}

// MarshalCompact is Marshal without the layout, which takes longer than the encoding.
func MarshalCompact(value any) ([]byte, error) {
	if message, ok := value.(proto.Message); ok {
		return protojson.Marshal(message)
	}
	return json.Marshal(value)
}

// Unmarshal is the reverse of both. A protocol buffer refuses fields that it does not have.
func Unmarshal(data []byte, into any) error {
	if message, ok := into.(proto.Message); ok {
		return protojson.Unmarshal(data, message)
	}
	return json.Unmarshal(data, into)
}

// Decode reads a request's body. An empty one is an empty object.
func Decode(r *http.Request, into any) error {
	data, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	if err == nil && len(data) > 0 {
		// Terraform sends this empty list as [null], and Google takes it.
		err = Unmarshal(bytes.ReplaceAll(data, []byte(`"nodeAffinities":[null]`), []byte(`"nodeAffinities":[]`)), into)
	}
	if err != nil {
		refusal := Invalid("Invalid JSON payload received. %v", err)
		refusal.Status = statuses[refusal.Code]
		return refusal
	}
	return nil
}

// PageSize reads a request's maxResults, which a service may lower.
func PageSize(r *http.Request, most int) int {
	if asked, err := strconv.Atoi(r.URL.Query().Get("maxResults")); err == nil && asked > 0 {
		return min(asked, most)
	}
	return most
}

type callerKey struct{}

// WithCaller records whose token a request carried.
func WithCaller(r *http.Request, email string) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), callerKey{}, email))
}

// Caller returns the account behind a request.
func Caller(r *http.Request) string {
	email, _ := r.Context().Value(callerKey{}).(string)
	return email
}

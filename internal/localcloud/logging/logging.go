// Package logging is the part of Cloud Logging that "mayfly verify" reads: a deployment's sink, and the audit entries
// that its filter takes. It keeps the latest entries, in memory.
package logging

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	api "google.golang.org/api/logging/v2"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

const keptEntries = 2000

// sinkFilter stands for the filter of a sink. The cloud applies that itself, before it adds an entry.
const sinkFilter = `resource.type="gce_instance" AND operation.last=true`

// namesTerm is the one term of a query that is understood.
var namesTerm = regexp.MustCompile(`protoPayload\.resourceName:\(([^)]*)\)`)

// Service is Cloud Logging. Its zero value is ready.
type Service struct {
	mu      sync.Mutex
	entries []entry
}

type entry struct {
	resourceName string
	document     json.RawMessage
}

// Add keeps an entry that a sink has taken.
func (s *Service) Add(resourceName string, document json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.entries) == 2*keptEntries {
		s.entries = slices.Clone(s.entries[keptEntries:])
	}
	s.entries = append(s.entries, entry{resourceName, document})
}

// Register adds the service's routes.
func (s *Service) Register(mux *http.ServeMux) {
	mux.Handle("GET /v2/projects/{project}/sinks/{name}", rest.Handler(sink))
	mux.Handle("POST /v2/entries:list", rest.Handler(s.list))
}

func sink(r *http.Request) (any, error) {
	prefix, ours := strings.CutSuffix(r.PathValue("name"), "-vm-events")
	if !ours {
		return nil, rest.Status(http.StatusNotFound, "Sink %s does not exist", r.PathValue("name"))
	}
	topic := fmt.Sprintf("pubsub.googleapis.com/projects/%s/topics/%s-hints", r.PathValue("project"), prefix)
	return &api.LogSink{Name: r.PathValue("name"), Filter: sinkFilter, Destination: topic}, nil
}

// list finds nothing for a query without the sink's filter, as there are no other entries.
func (s *Service) list(r *http.Request) (any, error) {
	var request api.ListLogEntriesRequest
	if err := rest.Decode(r, &request); err != nil {
		return nil, err
	}
	var reply struct {
		Entries []json.RawMessage `json:"entries,omitempty"`
	}
	term := namesTerm.FindStringSubmatch(request.Filter)
	if term == nil || !strings.Contains(request.Filter, sinkFilter) {
		return reply, nil
	}
	names := strings.Split(strings.ReplaceAll(term[1], `"`, ""), " OR ")
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(e.resourceName, name) }) {
			reply.Entries = append(reply.Entries, e.document)
		}
	}
	return reply, nil
}

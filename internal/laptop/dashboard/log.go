package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
)

// logChoice is which output a job's page shows. Attempt is 0 for all.
type logChoice struct {
	Attempt, Node   int
	Attempts, Nodes []choice
}

func logChoiceOf(f frame, status job.Status) logChoice {
	c := logChoice{Attempt: f.number("attempt", 0, len(status.Attempts)), Node: f.number("node", 0, status.Nodes-1)}
	failed := failedNode(status, c.Attempt)
	if failed != nil && !f.query.Has("node") {
		c.Node = *failed
	}
	for _, a := range status.Attempts {
		c.Attempts = append(c.Attempts, choice{Value: strconv.Itoa(a.Number), Text: fmt.Sprint("Attempt ", a.Number), Chosen: a.Number == c.Attempt})
	}
	for node := range status.Nodes {
		text := fmt.Sprint("Node ", node)
		if failed != nil && node == *failed {
			text += ", which failed"
		}
		c.Nodes = append(c.Nodes, choice{Value: strconv.Itoa(node), Text: text, Chosen: node == c.Node})
	}
	return c
}

// failedNode is the one whose failure ended an attempt or, for attempt 0, the job.
func failedNode(status job.Status, attempt int) *int {
	if attempt == 0 && status.State == job.Failed {
		attempt = len(status.Attempts)
	}
	if attempt > 0 {
		if a := status.Attempts[attempt-1]; a.Outcome != nil && (*a.Outcome == job.OutcomeFailed || *a.Outcome == job.OutcomeLost) {
			return a.Node
		}
	}
	return nil
}

// logReply is what assets/log.js reads. The server keeps nothing between two: the page sends the cursor back.
type logReply struct {
	Chunks  []logChunk `json:"chunks"`
	Skipped bool       `json:"skipped"`
	Cursor  string     `json:"cursor"`
	// Complete means that no more will come.
	Complete bool   `json:"complete"`
	Problem  string `json:"problem"`
}

// logChunk holds bytes, as a chunk may end inside a character.
type logChunk struct {
	Attempt int    `json:"attempt"`
	Data    []byte `json:"data"`
}

func (s *Server) serveLog(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	if !spec.ValidReference(id) {
		http.NotFound(w, r)
		return
	}
	f, status := s.frame(r, ""), s.detail.ask(id)().value.status
	chosen := logChoiceOf(f, status)
	query := client.LogQuery{ID: status.ID, Node: chosen.Node, FirstAttempt: 1, LastAttempt: len(status.Attempts), After: f.query.Get("after")}
	if chosen.Attempt > 0 {
		query.FirstAttempt, query.LastAttempt = chosen.Attempt, chosen.Attempt
	}
	ctx, cancel := context.WithTimeout(r.Context(), readLimit)
	defer cancel()
	window, err := s.cloud.LogWindow(ctx, query)
	reply := logReply{Chunks: []logChunk{}, Skipped: window.Skipped, Cursor: window.Cursor, Complete: status.Released}
	if err != nil {
		reply = logReply{Chunks: []logChunk{}, Cursor: query.After, Problem: show.Plain(err.Error())}
	}
	for _, chunk := range window.Chunks {
		reply.Chunks = append(reply.Chunks, logChunk{chunk.Attempt, chunk.Data})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply) // The browser may have moved on.
}

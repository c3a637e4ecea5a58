package dashboard

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/laptop/client"
)

var everyRoute = []string{"", "jobs/train", "jobs/train/log", "assets/main.js"}

func trainingSite(t *testing.T) site {
	return newSite(t, &fakeCloud{records: []job.Record{preemptedRecord("train")}})
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	s := trainingSite(t)
	for _, route := range everyRoute {
		assert.Equal(t, http.StatusOK, s.get(route).Code, route)
		for _, base := range []string{"/", "//", trainingSite(t).Path(), "/" + s.token[1:] + "/", "/" + s.token + "x/", "/x" + s.Path()} {
			reply := s.request(http.MethodGet, "localhost", base+route)
			assert.Equal(t, http.StatusForbidden, reply.Code, base+route)
			assert.NotContains(t, reply.Body.String(), s.token)
		}
	}
}

func TestOnlyALoopbackHostIsAnswered(t *testing.T) {
	s := trainingSite(t)
	for status, hosts := range map[int][]string{
		http.StatusOK:        {"localhost", "LocalHost:9", "127.0.0.1:8080", "[::1]:8080"},
		http.StatusForbidden: {"", "example.test", "localhost.example.test", "127.0.0.1.example.test:8080", "0.0.0.0:8080", "192.0.2.1"},
	} {
		for _, host := range hosts {
			for _, route := range everyRoute {
				assert.Equal(t, status, s.request(http.MethodGet, host, s.Path()+route).Code, "%q %s", host, route)
			}
		}
	}
}

func TestOnlyGetIsAnswered(t *testing.T) {
	s := trainingSite(t)
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions} {
		for _, route := range everyRoute {
			assert.Equal(t, http.StatusMethodNotAllowed, s.request(method, "localhost", s.Path()+route).Code, "%s %s", method, route)
		}
	}
}

func TestTheBrowserIsToldToKeepTheTokenAndRunNothingInline(t *testing.T) {
	header := trainingSite(t).get("").Header()
	assert.Equal(t, "no-referrer", header.Get("Referrer-Policy"))
	assert.Equal(t, "no-store", header.Get("Cache-Control"))
	assert.Contains(t, header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
}

func TestWhatDoesNotExistIsNotFound(t *testing.T) {
	s := trainingSite(t)
	for _, route := range []string{"jobs/other", "jobs/%3Cb%3E", "jobs/%3Cb%3E/log", "assets/other.js", "templates/job.html", "assets/..%2Ftemplates%2Fjob.html"} {
		reply := s.get(route)
		assert.Contains(t, []int{http.StatusNotFound, http.StatusBadRequest}, reply.Code, route)
		assert.NotContains(t, reply.Body.String(), "<b>")
	}
}

const (
	hostile = `"'></option></svg><img class=x src=x onerror=f()>` + "\x1b[31m\u202e"
	// shownHostile is the same, with the characters that act replaced.
	shownHostile = `"'></option></svg><img class=x src=x onerror=f()>` + "\ufffd[31m\ufffd"
)

func TestUsersTextStaysText(t *testing.T) {
	labels, record := map[string]string{"client": hostile, hostile: "value"}, preemptedRecord("train")
	record.Job.Name, record.Job.Labels, record.Message = hostile, labels, hostile
	first := &record.Attempts[0]
	first.Message, first.Warning, first.Report.Restored, first.Report.Snapshots[0].Path = hostile, hostile, hostile, hostile
	s := newSite(t, &fakeCloud{
		records: []job.Record{record}, entries: []ledger.Entry{entryOf(labels, 1)},
		survey: client.Survey{Doubt: errors.New(hostile), Resources: []client.Resource{{Resource: provider.Resource{Kind: provider.KindVM, Name: hostile, JobID: hostile}}}},
		usage: client.Usage{Runs: []protocol.Usage{{Problem: hostile, GPUs: []protocol.GPUUsage{
			{Name: hostile, Points: []protocol.GPUPoint{{At: time.Now(), BusyPercent: new(50.0)}}},
		}}}},
	})
	typed := url.Values{"q": {hostile}, "label": {hostile}, "by": {hostile}, "state": {hostile}, "page": {hostile}, "days": {hostile}}
	for route, places := range map[string][]string{
		"":                   {"#job-train", "#label", "#by", "#payers", "#doubt", "#first-resources"},
		"?" + typed.Encode(): {"#label", "#payers th"},
		"jobs/train":         {"#name", "#message", "#labels", "#attempts", "#checkpoints", "#gpus", "#gpu-warnings"},
	} {
		p := s.open(route)
		assert.Empty(t, p.all(".x, [onerror], main img"), route)
		for _, place := range places {
			assert.Contains(t, p.text(place), shownHostile[:40], "%s %s", route, place)
		}
		body := s.get(route).Body.String()
		assert.False(t, strings.ContainsAny(body, "\x1b\u202e"), route)
	}
	assert.Equal(t, shownHostile, s.open("jobs/train").text("#name"))
	assert.Equal(t, "train", s.open("?label="+url.QueryEscape("client="+shownHostile)).text("#job-table a"), "a label is chosen as it is shown")
}

func TestALogIsSentAsDataAndNeverAsAPage(t *testing.T) {
	output := []byte(hostile + "\xff")
	s := newSite(t, &fakeCloud{records: []job.Record{preemptedRecord("train")}, log: client.LogWindow{Chunks: []client.Chunk{{Attempt: 2, Data: output}}, Cursor: "next"}})
	reply := s.get("jobs/train/log")
	assert.Equal(t, "application/json", reply.Header().Get("Content-Type"))
	assert.Equal(t, "nosniff", reply.Header().Get("X-Content-Type-Options"))
	assert.NotContains(t, reply.Body.String(), "<")
	var read logReply
	require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &read))
	assert.Equal(t, logReply{Chunks: []logChunk{{2, output}}, Cursor: "next"}, read)
}

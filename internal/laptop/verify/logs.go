package verify

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/logging/v2"
	"google.golang.org/api/monitoring/v3"

	"mayfly.dev/mayfly/internal/cloud/events"
	metrics "mayfly.dev/mayfly/internal/cloud/monitoring"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	// clockSkew is how far this machine's clock may be from Google's.
	clockSkew = 5 * time.Minute
	// queryLimit bounds one look, which may take several pages.
	queryLimit = 2 * time.Minute
	// looks is how often a service that lags is asked. Logging allows a project 60 queries a minute.
	looks = 12
)

// untilShown repeats a read while some check fails on it, as what was written may not show yet.
func (v *Verification) untilShown(ctx context.Context, read func(context.Context), judges ...func(Evidence) Finding) {
	for look := 1; ; look++ {
		reading, cancel := context.WithTimeout(ctx, queryLimit)
		read(reading)
		cancel()
		failing := false
		for _, judge := range judges {
			failing = failing || judge(v.evidence).Result == Failed
		}
		if !failing || look > looks || gax.Sleep(ctx, v.pace.lag/looks) != nil {
			return
		}
	}
}

func (v *Verification) readLogs(ctx context.Context) {
	if v.evidence.Runs[firstJob].worked() {
		read := func(ctx context.Context) { v.evidence.Logs = readingOf(v.queryLogs(ctx)) }
		v.untilShown(ctx, read, auditLog, refusalLog)
	}
}

// queryLogs asks Logging for what the sink's own filter takes. Operators may not read the topic that it feeds.
func (v *Verification) queryLogs(ctx context.Context) (logs Logs, err error) {
	deployment := v.client.Deployment
	name := protocol.ResourcePrefix(deployment.Name) + "-vm-events"
	sink, err := v.google.logging.Projects.Sinks.Get(fmt.Sprintf("projects/%s/sinks/%s", deployment.Project, name)).Context(ctx).Do()
	if err != nil {
		return logs, err
	}
	if sink.Disabled {
		logs.SinkError = "it is disabled"
	}
	var keys []string
	for _, id := range v.submitted {
		keys = append(keys, fmt.Sprintf("%q", protocol.KeyOf(id)))
	}
	ours := fmt.Sprintf("(%s) AND protoPayload.resourceName:(%s)", sink.Filter, strings.Join(keys, " OR "))
	err = v.eachEntry(ctx, ours, func(entry *logging.LogEntry) {
		if read, ok := readEntry(entry, deployment); ok {
			logs.Entries = append(logs.Entries, read)
		}
	})
	if err != nil {
		return logs, err
	}
	failures := fmt.Sprintf(`log_id("logging.googleapis.com/sink_error") AND resource.labels.name=%q`, name)
	err = v.eachEntry(ctx, failures, func(entry *logging.LogEntry) {
		logs.SinkError = "Logging reports " + entry.Labels["error_code"]
	})
	return logs, err
}

func (v *Verification) eachEntry(ctx context.Context, filter string, visit func(*logging.LogEntry)) error {
	request := &logging.ListLogEntriesRequest{
		ResourceNames: []string{"projects/" + v.client.Deployment.Project}, OrderBy: "timestamp desc", PageSize: 1000,
		Filter: fmt.Sprintf("%s AND timestamp>=%q", filter, v.evidence.BeganAt.Add(-clockSkew).Format(time.RFC3339)),
	}
	return v.google.logging.Entries.List(request).Pages(ctx, func(page *logging.ListLogEntriesResponse) error {
		for _, entry := range page.Entries {
			visit(entry)
		}
		return nil
	})
}

// readEntry reports false for an entry in which the function watch would find no job.
func readEntry(entry *logging.LogEntry, deployment protocol.Deployment) (LogEntry, bool) {
	var payload struct {
		MethodName string
		Status     struct{ Code int }
	}
	data, err := json.Marshal(entry)
	if err != nil || json.Unmarshal(entry.ProtoPayload, &payload) != nil {
		return LogEntry{}, false
	}
	hint, ok := events.HintOf(events.Message{Data: data}, deployment)
	return LogEntry{Job: hint.Key, Method: payload.MethodName, Failed: payload.Status.Code != 0}, ok && hint.Zone != ""
}

func (v *Verification) readMetrics(ctx context.Context) {
	if v.evidence.Runs[gpuJob].worked() {
		read := func(ctx context.Context) { v.evidence.MetricLabels = readingOf(v.queryMetrics(ctx)) }
		v.untilShown(ctx, read, gpuMetrics)
	}
}

func (v *Verification) queryMetrics(ctx context.Context) (labels []map[string]string, err error) {
	call := v.google.monitoring.Projects.TimeSeries.List("projects/" + v.client.Deployment.Project).
		Filter(fmt.Sprintf("metric.type=%q", metrics.Utilization.Type)).View("HEADERS").
		IntervalStartTime(v.evidence.BeganAt.Add(-clockSkew).Format(time.RFC3339)).
		IntervalEndTime(time.Now().UTC().Add(clockSkew).Format(time.RFC3339))
	err = call.Pages(ctx, func(page *monitoring.ListTimeSeriesResponse) error {
		for _, series := range page.TimeSeries {
			if series.Metric != nil && series.Metric.Labels["job_id"] == v.jobID(gpuJob) {
				labels = append(labels, series.Metric.Labels)
			}
		}
		return nil
	})
	if statusOf(err) == http.StatusNotFound {
		return nil, nil // The metric exists only once a point has been written.
	}
	return labels, err
}

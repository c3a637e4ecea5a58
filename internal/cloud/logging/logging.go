// Package logging writes the one-object-a-line JSON that Cloud Logging reads.
package logging

import (
	"io"
	"log/slog"
)

// JobID is the field that ties a line to its job.
const JobID = "job_id"

// New returns a logger whose level and text land in Cloud Logging's severity and message.
func New(w io.Writer) *slog.Logger {
	return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{ReplaceAttr: rename}))
}

func rename(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) > 0 {
		return attr
	}
	switch attr.Key {
	case slog.MessageKey:
		attr.Key = "message"
	case slog.LevelKey:
		attr.Key = "severity"
		if attr.Value.Any() == slog.LevelWarn {
			attr.Value = slog.StringValue("WARNING")
		}
	}
	return attr
}

package client

import (
	"strings"

	"mayfly.dev/mayfly/internal/laptop/badinput"
)

// LabelFilter chooses jobs by their labels. The empty filter chooses every job.
type LabelFilter []label

type label struct{ name, value string }

// ParseLabelFilter reads labels that are written as NAME=value.
func ParseLabelFilter(written []string) (LabelFilter, error) {
	var filter LabelFilter
	for _, pair := range written {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, badinput.Errorf("--label: %q is not a name and a value; write it like client=acme", pair)
		}
		filter = append(filter, label{name, value})
	}
	return filter, nil
}

// Matches reports whether a job has every label of the filter.
func (f LabelFilter) Matches(labels map[string]string) bool {
	for _, wanted := range f {
		value, has := labels[wanted.name]
		if !has || value != wanted.value {
			return false
		}
	}
	return true
}

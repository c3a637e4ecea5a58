// Package admission decides which jobs may hold GPUs and spend money now, under an operator's caps. It does no I/O.
package admission

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Limit bounds a set of jobs. Zero is no bound.
type Limit struct {
	GPUs       int     `json:"gpus,omitzero"`
	MonthlyUSD float64 `json:"monthly_usd,omitzero"`
}

// Caps are the limits of a deployment, and of each value of one label.
type Caps struct {
	Limit
	Label         string `json:"label,omitzero"`
	LabelRequired bool   `json:"label_required,omitzero"`
	// Each holds for every value of the label, in whatever Values does not say of it.
	Each   Limit            `json:"each,omitzero"`
	Values map[string]Limit `json:"values,omitzero"`
}

// Any reports whether jobs must queue.
func (c Caps) Any() bool { return c.Limit != Limit{} || c.Each != Limit{} || len(c.Values) > 0 }

// scope is one limit, and the jobs that it holds for: those with a value of the label or, with none, all.
type scope struct {
	Limit
	value, name string
}

// scopes returns the narrower first.
func (c Caps) scopes(value string) []scope {
	whole := scope{Limit: c.Limit, name: "the deployment"}
	if value == "" {
		return []scope{whole}
	}
	own := c.Values[value]
	own = Limit{GPUs: cmp.Or(own.GPUs, c.Each.GPUs), MonthlyUSD: cmp.Or(own.MonthlyUSD, c.Each.MonthlyUSD)}
	return []scope{{own, value, fmt.Sprintf("%s=%.60s", c.Label, value)}, whole}
}

// Of returns the limit of one value of the label or, given none, the deployment's.
func (c Caps) Of(value string) Limit { return c.scopes(value)[0].Limit }

// ValueOf returns a job's value of the label.
func (c Caps) ValueOf(labels map[string]string) string { return strings.TrimSpace(labels[c.Label]) }

// For returns the tighter of the limits that hold for a job.
func (c Caps) For(labels map[string]string) (tightest Limit) {
	for _, s := range c.scopes(c.ValueOf(labels)) {
		tightest = Limit{GPUs: tighter(tightest.GPUs, s.GPUs), MonthlyUSD: tighter(tightest.MonthlyUSD, s.MonthlyUSD)}
	}
	return tightest
}

func tighter[T int | float64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Unlabelled says why a job lacks the label that it must have, or is empty.
func (c Caps) Unlabelled(labels map[string]string) string {
	if !c.LabelRequired || c.ValueOf(labels) != "" {
		return ""
	}
	return fmt.Sprintf("labels: this deployment requires the label %q; add a line such as \"labels: {%[1]s: acme}\"", c.Label)
}

// Beyond says why no wait could admit a request, or is empty.
func (c Caps) Beyond(r Request) string {
	for _, s := range c.scopes(r.Value) {
		if s.GPUs > 0 && r.GPUs > s.GPUs {
			return fmt.Sprintf("the job needs %d GPUs at once, and the cap of %s is %d", r.GPUs, s.name, s.GPUs)
		}
		if s.MonthlyUSD > 0 && r.LeastUSD > s.MonthlyUSD {
			return fmt.Sprintf("starting the job can cost $%.2f, and the monthly cap of %s is $%.2f", r.LeastUSD, s.name, s.MonthlyUSD)
		}
	}
	return ""
}

// Validate reports caps that cannot be meant.
func (c Caps) Validate() error {
	limits := []Limit{c.Limit, c.Each}
	for _, limit := range c.Values {
		limits = append(limits, limit)
	}
	for _, limit := range limits {
		if limit.GPUs < 0 || limit.MonthlyUSD < 0 {
			return errors.New("a cap cannot be negative")
		}
	}
	if c.Label == "" && (c.LabelRequired || c.Each != Limit{} || len(c.Values) > 0) {
		return errors.New("label_required, each and values need a label, such as client")
	}
	return nil
}

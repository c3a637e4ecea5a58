package pipeline

import (
	"fmt"
	"strings"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/show"
)

// Summary is a finished job, in Markdown.
func Summary(status job.Status) string {
	var text strings.Builder
	verdict := string(status.State)
	if status.Reason != nil {
		verdict += fmt.Sprintf(" (%s)", *status.Reason)
	}
	fmt.Fprintf(&text, "### Mayfly job %s %s\n\n%s\n\n", literal(status.ID), verdict, literal(status.Message))
	fmt.Fprintf(&text, "Cost: about **$%.2f**, for its VMs.", status.CostUSD)
	if status.RetryOf != nil {
		fmt.Fprintf(&text, " $%.2f of that was spent by %s, which it repeats.", status.PriorCostUSD, literal(*status.RetryOf))
	}
	if status.Artifacts != nil {
		fmt.Fprintf(&text, "\n\nArtifacts: %s", literal("mayfly download "+status.ID+" DIR"))
	}
	if len(status.Attempts) > 0 {
		text.WriteString("\n\n| Attempt | Machine | Zone | Capacity | An hour | Outcome |\n|---|---|---|---|---|---|")
	}
	for _, a := range status.Attempts {
		outcome := "live"
		if a.Outcome != nil {
			outcome = string(*a.Outcome)
		}
		fmt.Fprintf(&text, "\n| %d | %s | %s | %s | $%.2f | %s |", a.Number, a.Machine, a.Zone, a.Capacity, a.USDPerHour, outcome)
	}
	return text.String() + "\n\n"
}

// literal makes a code span, in which no markup, link or mention takes effect.
func literal(text string) string {
	text = strings.Map(func(r rune) rune {
		if show.Acts(r) {
			return ' '
		}
		return r
	}, text)
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

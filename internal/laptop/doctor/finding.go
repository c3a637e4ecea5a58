package doctor

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

// Result is how a check came out.
type Result string

// The results. Skipped is a check that could not be made, and is neither of the others.
const (
	Pass    Result = "pass"
	Fail    Result = "fail"
	Skipped Result = "skipped"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	// Detail and Fix can hold several lines. The fix of a skipped check lets it be made.
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitzero"`
}

func (f Finding) named(check string) Finding {
	f.Check = check
	return f
}

func passed(format string, args ...any) Finding {
	return Finding{Result: Pass, Detail: fmt.Sprintf(format, args...)}
}

func failed(detail, fix string) Finding { return Finding{Result: Fail, Detail: detail, Fix: fix} }

func skipped(detail string) Finding { return Finding{Result: Skipped, Detail: detail} }

// combine sums up a check's parts by the worst of them. A failure outranks a part that could not be seen.
func combine(parts []Finding) Finding {
	for _, result := range []Result{Fail, Skipped, Pass} {
		var details, fixes []string
		for _, part := range parts {
			if part.Result == result {
				details, fixes = appendNew(details, part.Detail), appendNew(fixes, part.Fix)
			}
		}
		if len(details) > 0 {
			return Finding{Result: result, Detail: strings.Join(details, "\n"), Fix: strings.Join(fixes, "\n")}
		}
	}
	return skipped("there is nothing to check")
}

func appendNew(lines []string, line string) []string {
	if line == "" || slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}

var disabledAPI = regexp.MustCompile(`/apis/api/([a-z]+\.googleapis\.com)`)

// couldNotLook explains a call that failed. role is one that would allow it.
func (e *exam) couldNotLook(err error, role string) Finding {
	finding := skipped("could not look: " + cloudapi.MessageOf(err))
	if api := disabledAPI.FindStringSubmatch(err.Error()); api != nil {
		finding.Fix = e.enable(api[1])
	} else if cloudapi.StatusOf(err) == http.StatusForbidden {
		finding.Fix = e.grant(role)
	}
	return finding
}

func (e *exam) enable(apis ...string) string {
	return fmt.Sprintf("gcloud services enable %s --project %s", strings.Join(apis, " "), e.project)
}

func (e *exam) grant(role string) string {
	return fmt.Sprintf("gcloud projects add-iam-policy-binding %s --member user:YOUR_EMAIL --role %s --condition None", e.project, role)
}

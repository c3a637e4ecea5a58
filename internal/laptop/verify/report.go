package verify

import (
	"fmt"
	"math"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/show"
)

// Report is what a verification found. It is meant to be shared, so all its text has been through a redactor.
type Report struct {
	ID      string    `json:"id"`
	BeganAt time.Time `json:"began_at"`
	// Local means that it ran on the local cloud, and so says nothing of Google's.
	Local  bool   `json:"local"`
	Region string `json:"region"`
	// OK means that every check passed or was skipped.
	OK       bool      `json:"ok"`
	Checks   []Finding `json:"checks"`
	Starts   []Start   `json:"starts"`
	Speeds   []Speed   `json:"speeds"`
	CostUSD  float64   `json:"cost_usd"`
	Leftover bool      `json:"leftover"`
}

// Start is where the time before a job's first command went.
type Start struct {
	Job     string        `json:"job"`
	Machine string        `json:"machine"`
	Seconds job.ColdStart `json:"seconds"`
}

// Speed is that of a checkpoint on its way to or from Storage.
type Speed struct {
	// Direction is "upload" or "download".
	Direction string  `json:"direction"`
	Machine   string  `json:"machine"`
	Bytes     int64   `json:"bytes"`
	Seconds   float64 `json:"seconds"`
}

func newReport(id string, e Evidence) Report {
	r := Report{
		ID: id, BeganAt: e.BeganAt, Local: e.Local, Region: e.Deployment.Regions[0], Checks: Judge(e),
		Starts: []Start{}, Speeds: []Speed{}, Leftover: len(e.Left.Value) > 0 || !e.Left.Read,
	}
	r.OK = r.Count(Failed)+r.Count(NotObserved) == 0
	for i := range r.Checks {
		r.Checks[i].Detail = redact(r.Checks[i].Detail, e.Deployment.Project)
	}
	for _, name := range jobNames {
		run := e.Runs[name]
		if run.Record == nil {
			continue
		}
		status := run.Record.Status(e.Deployment.DataBucket, time.Now())
		r.CostUSD = job.RoundUSD(r.CostUSD + status.CostUSD)
		if len(status.Attempts) == 0 || status.Attempts[0].CommandAt == nil {
			continue
		}
		machine := status.Attempts[0].Machine
		r.Starts = append(r.Starts, Start{name, machine, status.Attempts[0].ColdStart})
		if timed, isTimed := timedTransfers[name]; isTimed && timed(run).seen() {
			r.Speeds = append(r.Speeds, Speed{name, machine, timed(run).bytes, math.Round(timed(run).took.Seconds()*1000) / 1000})
		}
	}
	return r
}

var timedTransfers = map[string]func(Run) transfer{uploadJob: uploadOf, downloadJob: downloadOf}

// Count is how many checks had a result.
func (r Report) Count(result Result) (n int) {
	for _, finding := range r.Checks {
		if finding.Result == result {
			n++
		}
	}
	return n
}

// Summary is the report in a line.
func (r Report) Summary() string {
	return fmt.Sprintf("%d passed, %d failed, %d not observed, %d skipped. The VMs cost about %s.",
		r.Count(Passed), r.Count(Failed), r.Count(NotObserved), r.Count(Skipped), show.Dollars(r.CostUSD))
}

// Tables returns the checks, the starts and the speeds, each with a row of headings. One with nothing in it is left out.
func (r Report) Tables() (tables [][][]string) {
	checks := [][]string{{"Result", "Check", "What was seen"}}
	for _, finding := range r.Checks {
		result := string(finding.Result)
		if finding.Result == Failed || finding.Result == NotObserved {
			result = strings.ToUpper(result)
		}
		checks = append(checks, []string{result, finding.Check, finding.Detail})
	}
	seconds := func(s float64) string { return fmt.Sprintf("%.1f s", s) }
	starts := [][]string{{"Job", "Machine", "Create", "Boot", "Fetch", "Restore"}}
	for _, s := range r.Starts {
		took := s.Seconds
		starts = append(starts, []string{s.Job, s.Machine, seconds(took.Create), seconds(took.Boot), seconds(took.Fetch), seconds(took.Restore)})
	}
	speeds := [][]string{{"Transfer", "Machine", "Size", "Time", "Speed"}}
	for _, s := range r.Speeds {
		perSecond := float64(s.Bytes) / s.Seconds
		speed := fmt.Sprintf("%s/s, %.1f Gbit/s", show.Size(int64(perSecond)), perSecond*8/1e9)
		speeds = append(speeds, []string{s.Direction, s.Machine, show.Size(s.Bytes), seconds(s.Seconds), speed})
	}
	for _, table := range [][][]string{checks, starts, speeds} {
		if len(table) > 1 {
			tables = append(tables, table)
		}
	}
	return tables
}

// cellText keeps Google's messages from being read as Markdown.
var cellText = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "[", `\[`, "*", `\*`, "`", "\\`", "\n", "; ")

// Markdown is the report as a page. version is the program's.
func (r Report) Markdown(version string) string {
	var page strings.Builder
	where := "Google Cloud, in " + r.Region
	if r.Local {
		where = "**the local cloud, which says nothing of Google Cloud**"
	}
	fmt.Fprintf(&page, "# %s\n\nMayfly %s, on %s, at %s.\n\n%s\n", r.ID, version, where, r.BeganAt.Format("2006-01-02 15:04 MST"), r.Summary())
	for _, table := range r.Tables() {
		page.WriteString("\n")
		for i, row := range table {
			for _, cell := range row {
				fmt.Fprintf(&page, "| %s ", show.Plain(cellText.Replace(cell)))
			}
			page.WriteString("|\n")
			if i == 0 {
				page.WriteString(strings.Repeat("|---", len(row)) + "|\n")
			}
		}
	}
	return page.String()
}

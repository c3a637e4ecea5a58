//go:build tools

// Package mutants shows that the simulation's checks can fail. Each case breaks one rule in a copy of
// one source file, builds the simulation with that copy through go's -overlay, and expects a broken promise.
package mutants

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// jobs is how many the simulation may take to notice. It stops at the first broken promise.
const jobs = "20000"

type mutant struct {
	file string
	// edits holds pairs of old and new text.
	edits []string
	// promises matches those that breaking the rule may break.
	promises string
}

var mutants = map[string]mutant{
	"a launch number is used again": {"internal/core/job/search.go", []string{
		"d.LastLaunch++", "d.LastLaunch = 1\nfor d.Launch(d.LastLaunch) != nil {\nd.LastLaunch++\n}",
	}, "no lost job|no leak|true costs|all nodes or none"},

	"an agent runs without winning the claim": {"internal/agent/agent.go", []string{
		"return holder == mine, err", "return holder.Void == mine.Void, err",
	}, "no double run"},

	"a launch is given up without a void claim": {"internal/core/job/follow.go", []string{
		"d.act(ActVoid, l.Seat())", "d.followVoid(l)",
	}, "no double run|unknown is not dead"},

	"reports are read before Compute": {"internal/controller/observe.go", []string{
		"instance, err := v.Compute.VM(ctx, ref)", "agent, agentErr := v.readAgent(ctx, l, false)\ninstance, err := v.Compute.VM(ctx, ref)",
		"s.Agent, err = v.readAgent(ctx, l, ending)", "s.Agent, err = agent, agentErr",
	}, "no double run"},

	"the marker is written after the record": {"internal/controller/command.go", []string{
		"first, err := c.mark(ctx, submission)", "first, err := submission, error(nil)",
		"return v, v.obey(ctx)", "if err = v.obey(ctx); err == nil {\n_, err = c.mark(ctx, submission)\n}\nreturn v, err",
	}, "no lost job|no leak"},

	"the marker is removed before the result is stored": {"internal/controller/announce.go", []string{
		"err = v.publishOnce(ctx, &v.record)", "_ = v.Control.Delete(ctx, protocol.MarkerName(v.record.Key()))\nerr = v.publishOnce(ctx, &v.record)",
	}, "no lost job|no leak"},

	"an unreadable record disowns its VMs": {"internal/controller/orphan.go", []string{
		"return Unknown, err", "return Orphan, nil",
	}, "unknown is not dead"},

	"a notice deletes the VM": {"internal/core/job/follow.go", []string{
		"l.Preempted = l.Preempted || agent.Report.Noticed", "if agent.Report.Noticed {\nl.Preempted = true\nl.retire(\"the VM was preempted\")\n}",
	}, "unknown is not dead"},

	"attempts share a prefix for checkpoints": {"internal/core/protocol/names.go", []string{
		`"checkpoints/%s/%d/%06d/", id, attempt,`, `"checkpoints/%s/%d/%06d/", id, 1,`,
	}, "no torn checkpoint"},

	"attempts share a prefix for artifacts": {"internal/core/protocol/names.go", []string{
		`"artifacts/%s/%d/", id, attempt`, `"artifacts/%s/%d/", id, 1`,
	}, "no false success"},

	"the digest is not compared": {"internal/controller/command.go", []string{
		"v.record.Digest != parsed.Digest()", "v.record.ID != parsed.ID",
	}, "no lost job"},

	"a cancel never reaches the VM": {"internal/core/job/plan.go", []string{
		"o.Stop = true", "o.Stop = false",
	}, "no leak"},

	"a run limit ignores what earlier VMs have cost": {"internal/core/job/budget.go", []string{
		"p.left, p.free = p.left-cost(until.Sub(l.StartedAt)), p.free-cost(until.Sub(l.StartedAt))", "p.left -= cost(until.Sub(l.StartedAt))",
	}, "never over budget"},

	"a budget is spread over every lane": {"internal/core/job/funding.go", []string{
		"money -= lane.startUSD + lane.turnUSD", "money -= lane.startUSD", "money -= lane.startUSD\n\t\ttasks,", "money += lane.turnUSD\n\t\ttasks,",
	}, "a budget buys finished work"},

	"a job waits for Spot past its turn": {"internal/core/job/deadline.go", []string{
		"o.turnAt = d.deadlineAt().Add(-o.left - o.start - d.timing().Margin)", "o.turnAt = d.deadlineAt().Add(-o.start - d.timing().Margin)",
	}, "by the deadline"},

	"a sharded checkpoint counts without every part": {"internal/cloud/snapshot/group.go", []string{
		`case r.Missing != "":`, `case r.Missing != "" && rank < 0:`, "if mayLackAPart &&", "if mayLackAPart && false &&",
	}, "no torn checkpoint|no changed result"},

	"a survivor's error is blamed": {"internal/core/job/group.go", []string{
		"return 2\n", "return 99\n",
	}, "no lost job"},

	"a lane takes a task that another has": {"internal/agent/task.go", []string{
		"if d.Lane != s.lane.Number {", "if d.Lane == protocol.NoLane {",
	}, "no double run|no torn checkpoint"},

	"the ledger is written without a generation match": {"internal/controller/queue.go", []string{
		"protocol.LedgerName, changed, stored.Generation)", "protocol.LedgerName, changed, store.Always)",
	}, "within the caps"},

	"costs are filed without a generation match": {"internal/controller/costs.go", []string{
		"name, data, last.Generation)", "name, data, store.Always)",
	}, "true costs"},

	"a restore leaves the output directory behind": {"internal/agent/prepare.go", []string{
		"restorer.WithoutOutput = !isOwn(candidate.Prefix, t.job.ID)", "restorer.WithoutOutput = true",
	}, "no changed result"},

	"a removal passes over the jobs that refer to its data": {"internal/cloud/retention/needs.go", []string{
		"case stays(user, leaving):", "case leaving[user.ID]:",
	}, "nothing that is referred to is removed"},

	"a new job does not look whether its data is condemned": {"internal/cloud/retention/users.go", []string{
		"return j.Gone(ctx, user)", "return nil, nil",
	}, "nothing that is referred to is removed|no torn checkpoint"},

	"what was kept for a job outlives that job": {"internal/cloud/retention/remove.go", []string{
		"err = each(notes, ", "err = each(notes[:0], ",
	}, "what is removed is gone"},

	"a restore ignores checksums": {"internal/cloud/transfer/get.go", []string{
		"if join(sums).CRC32C != d.object.CRC32C {", "if join(sums).Size != d.object.Size {",
	}, "no torn checkpoint"},
}

// kinds names the kind of job to simulate, for the rules that few jobs of a mix put to the test.
var kinds = map[string]string{
	"a job waits for Spot past its turn": "terms", "a run limit ignores what earlier VMs have cost": "terms",
	"a sharded checkpoint counts without every part": "groups", "a budget is spread over every lane": "arrays",
}

var verdict = regexp.MustCompile(`(?s)(seed \d+).*broken promise: ([^:]+): ([^\n]+)`)

func TestBreakingARuleBreaksAPromise(t *testing.T) {
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	for name, m := range mutants {
		t.Run(name, func(t *testing.T) {
			simulation := exec.Command("go", "test", "-overlay", m.overlay(t, root), "-vet=off", "-count=1", "./test/sim", "-run", "Hold", "-jobs", jobs, "-kind="+kinds[name])
			simulation.Dir = root
			output, err := simulation.CombinedOutput()
			require.Error(t, err, "the simulation did not notice")
			found := verdict.FindStringSubmatch(string(output))
			require.NotNil(t, found, "it failed in some other way:\n%s", output)
			t.Logf("%s breaks %q: %s", found[1], found[2], found[3])
			require.Regexp(t, m.promises, found[2])
		})
	}
}

// The simulation's disks are too tidy to tell what is finished, so a property test on real files has that job.
func TestDroppingANeighbouringFileChangesAResult(t *testing.T) {
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	m := mutant{file: "internal/agent/watch/survey.go", edits: []string{
		"if n.unfinished != nil || n.unsavable != nil ||", "if (n.isSpare && n.isFile()) || n.unfinished != nil || n.unsavable != nil ||",
	}}
	test := exec.Command("go", "test", "-overlay", m.overlay(t, root), "-vet=off", "-count=1", "-failfast", "./internal/agent/watch", "-run", "ACutNeverChanges")
	test.Dir = root
	output, err := test.CombinedOutput()
	require.Error(t, err, "the property test did not notice")
	require.Contains(t, string(output), "changed result: ../output/published best")
}

// overlay writes the broken file, and the description that go's -overlay takes.
func (m mutant) overlay(t *testing.T, root string) string {
	original, dir := filepath.Join(root, m.file), t.TempDir()
	source, err := os.ReadFile(original)
	require.NoError(t, err)
	for i := 0; i < len(m.edits); i += 2 {
		require.Equal(t, 1, strings.Count(string(source), m.edits[i]), "%s no longer holds %q once; bring this case up to date", m.file, m.edits[i])
	}
	broken, description := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(broken, []byte(strings.NewReplacer(m.edits...).Replace(string(source))), 0o644))
	text, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: broken}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(description, text, 0o644))
	return description
}

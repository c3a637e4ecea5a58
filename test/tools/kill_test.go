//go:build tools

package tools

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

var killSeed = flag.Uint64("kill-seed", 1, "chooses whom TestKillsAtRandomMoments kills, and when")

const (
	killedJobs = 8
	// killsOfEachKind is for the cloud, the functions and the agents.
	killsOfEachKind = 10
	// mostLost is how many VMs a job may lose and still go on.
	mostLost = 3
)

// countingJob counts to 8, with a checkpoint of two files at each step. It holds a lock all the while,
// and notes in $HOST/wrong whatever must never happen.
const countingJob = `
id: %s
env: {HOST: %s}
run: |
  exec 9> "$HOST/$MAYFLY_JOB_ID.lock"
  flock --nonblock 9 || echo "$MAYFLY_JOB_ID: attempt $MAYFLY_ATTEMPT overlaps another" >> "$HOST/wrong"
  echo "$MAYFLY_ATTEMPT" >> "$HOST/$MAYFLY_JOB_ID.starts"
  count=0
  if [ -n "$MAYFLY_RESUME_FROM" ]; then
    cmp "$MAYFLY_RESUME_FROM/count" "$MAYFLY_RESUME_FROM/copy" || echo "$MAYFLY_JOB_ID: a torn checkpoint" >> "$HOST/wrong"
    count=$(cat "$MAYFLY_RESUME_FROM/count")
  fi
  for step in $(seq $((${count##* } + 1)) 8); do
    count="$count $step" dir=$MAYFLY_CHECKPOINT_DIR/$step
    mkdir "$dir"; echo "$count" > "$dir/count"; sleep 0.2; echo "$count" > "$dir/copy"; touch "$dir/.mayfly-commit"
  done
  for part in a b c; do echo "$MAYFLY_JOB_ID $MAYFLY_ATTEMPT: $count" > "$MAYFLY_OUTPUT_DIR/$part"; done
`

var functionTopics = map[string]string{"submit": "submit", "watch": "hints", "recheck": "rechecks", "sweep": "sweep"}

// killer runs the functions in processes of their own, and kills them, the cloud and the agents.
type killer struct {
	harness.API
	random    *rand.Rand
	functions map[string]*atomic.Pointer[harness.Function]
	// lost counts the agents killed, by their job's key.
	lost map[string]int
	// ids are those of the jobs submitted so far.
	ids []string
}

func newKiller(t *testing.T) *killer {
	c := harness.New(t)
	k := &killer{
		API: c.API(), random: rand.New(rand.NewPCG(*killSeed, 0)),
		functions: map[string]*atomic.Pointer[harness.Function]{}, lost: map[string]int{},
	}
	for name, topic := range functionTopics {
		current := &atomic.Pointer[harness.Function]{}
		current.Store(new(k.RunFunction(os.Args[0], name)))
		k.functions[name] = current
		// Like Cloud Run's front end, it keeps one address while instances come and go.
		front := httptest.NewServer(&httputil.ReverseProxy{
			Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", current.Load().Address },
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		})
		t.Cleanup(front.Close)
		k.subscribe(name, topic, fmt.Sprintf(`,"ackDeadlineSeconds":330,"pushConfig":{"pushEndpoint":%q},"retryPolicy":{"minimumBackoff":"0.25s","maximumBackoff":"2s"}`, front.URL))
	}
	k.subscribe("results", "results", "")
	k.startCloud()
	return k
}

func (k *killer) subscribe(name, topic, more string) {
	k.OK(http.MethodPut, "/v1/projects/$MAYFLY_PROJECT/subscriptions/"+name, fmt.Sprintf(`{"topic":"projects/loopback/topics/mayfly-local-%s"%s}`, topic, more))
}

// startCloud also takes away the subscriptions of the cloud's own functions, which it makes at each start.
func (k *killer) startCloud() {
	k.Do("local", "up", "--sweep", "1s")
	require.Equal(k.T, k.Vars, k.Cloud.API().Vars, "the cloud has kept its address")
	for _, topic := range functionTopics {
		k.OK(http.MethodDelete, "/v1/projects/$MAYFLY_PROJECT/subscriptions/mayfly-local-"+topic, "")
	}
}

func (k *killer) killCloud() {
	pid := strconv.Itoa(harness.Decode[struct{ PID int }](k.T, k.OK(http.MethodGet, "/local/v1/status", "")).PID)
	harness.Signal(k.T, pid, syscall.SIGKILL)
	k.Until("the cloud is dead", func() bool { return !harness.Alive(k.T, pid) })
	k.startCloud()
}

func (k *killer) killFunction() {
	names := slices.Sorted(maps.Keys(k.functions))
	name := names[k.random.IntN(len(names))]
	k.functions[name].Load().Kill()
	k.functions[name].Store(new(k.RunFunction(os.Args[0], name)))
}

var agentsDisk = regexp.MustCompile(`MAYFLY_AGENT_DISK=[^\x00]*/mf-local-(\w+)-`)

func (k *killer) submitJob() {
	id := fmt.Sprintf("job-%d", len(k.ids))
	k.ids = append(k.ids, id)
	k.Publish("", fmt.Sprintf(countingJob, id, k.Dir))
}

// killAgent waits for an agent to kill. Each kill of the cloud takes every VM with it, and on a busy machine
// the next one may be long in coming.
func (k *killer) killAgent() {
	k.Until("an agent has been killed", func() bool {
		if len(k.Names("$MAYFLY_CONTROL_BUCKET", "results/")) == len(k.ids) {
			k.submitJob() // All have ended, so no agent would come.
		}
		return k.tryToKillAgent()
	})
}

func (k *killer) tryToKillAgent() (killed bool) {
	guests := k.guestProcesses()
	k.random.Shuffle(len(guests), func(i, j int) { guests[i], guests[j] = guests[j], guests[i] })
	for _, p := range guests {
		disk := agentsDisk.FindStringSubmatch(p.environment)
		if p.arguments == harness.Binary("mayfly")+" agent" && disk != nil && k.lost[disk[1]] < mostLost {
			k.lost[disk[1]]++
			return syscall.Kill(p.pid, syscall.SIGKILL) == nil
		}
	}
	return false
}

type guestProcess struct {
	pid                    int
	arguments, environment string
}

// guestProcesses finds the supervisors, agents and jobs of this test's cloud, by the paths that they are given.
func (k *killer) guestProcesses() []guestProcess {
	dirs, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(k.T, err)
	var found []guestProcess
	for _, dir := range dirs {
		// A process may exit at any time, and then matches nothing.
		environment, _ := os.ReadFile(dir + "/environ")
		if bytes.Contains(environment, []byte("="+k.Home+"/local/")) {
			arguments, _ := os.ReadFile(dir + "/cmdline")
			pid, _ := strconv.Atoi(filepath.Base(dir))
			found = append(found, guestProcess{pid, strings.TrimSpace(strings.ReplaceAll(string(arguments), "\x00", " ")), string(environment)})
		}
	}
	return found
}

// announced returns every result published for each job.
func (k *killer) announced() map[string][]harness.Status {
	results := map[string][]harness.Status{}
	for _, message := range k.Drain("results") {
		status := harness.Decode[harness.Status](k.T, string(message.Data))
		results[status.ID] = append(results[status.ID], status)
	}
	return results
}

// The seed fixes the order of the kills and the pauses between them, but not what each process is doing by then.
func TestKillsAtRandomMoments(t *testing.T) {
	t.Parallel()
	t.Logf("seed %d; choose another with -kill-seed", *killSeed)
	k := newKiller(t)
	victims := map[string]func(){"cloud": k.killCloud, "function": k.killFunction, "agent": k.killAgent}
	order := slices.Repeat(slices.Sorted(maps.Keys(victims)), killsOfEachKind)
	k.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })

	firstFinal := map[string]string{}
	for turn, victim := range order {
		if turn*killedJobs/len(order) >= len(k.ids) {
			k.submitJob()
		}
		time.Sleep(time.Duration(k.random.Int64N(int64(2 * time.Second))))
		victims[victim]()
		for _, status := range harness.Decode[[]harness.Status](t, k.Do("list", "--json")) {
			if first := firstFinal[status.ID]; first != "" {
				require.Equal(t, first, status.State, "a final state never changes")
			} else if !slices.Contains([]string{"queued", "provisioning", "running"}, status.State) {
				firstFinal[status.ID] = status.State
			}
		}
	}

	defer func() {
		if t.Failed() {
			t.Logf("jobs: %s\nresources: %s", k.Do("list", "--json"), k.Do("resources", "--json"))
		}
	}()
	final, outcomes := map[string]harness.Status{}, map[string]int{}
	for _, id := range k.ids {
		k.AwaitControl("results/" + id + ".json")
		status := k.Finish(id, 0)
		final[id] = status
		last := len(status.Attempts)
		for i, outcome := range status.Outcomes() {
			outcomes[outcome]++
			assert.Equal(t, i+1 == last, outcome == "succeeded", "%s: %v", id, status.Outcomes())
			assert.NotEqual(t, "failed", outcome, "no kill is the job's fault")
		}
		starts := harness.Decode[[]int](t, "["+strings.Join(strings.Fields(k.Read(id+".starts")), ",")+"]")
		assert.IsIncreasing(t, starts, "no attempt of %s ran twice", id)
		assert.Equal(t, last, starts[len(starts)-1], "nothing of %s ran after its success", id)
		assert.Equal(t, []string{"a", "b", "c"}, harness.Decode[struct{ Files []string }](t, k.Do("download", "--json", id, id)).Files)
		for _, part := range []string{"a", "b", "c"} {
			assert.Equal(t, fmt.Sprintf("%s %d: 0 1 2 3 4 5 6 7 8\n", id, last), k.Read(id+"/"+part))
		}
	}
	assert.Empty(t, k.Read("wrong"))
	announced := k.announced()
	for _, id := range k.ids {
		require.NotEmpty(t, announced[id], id)
		for _, result := range announced[id] {
			assert.Equal(t, final[id], result)
		}
	}
	k.Until("nothing bills, and no job is active", func() bool {
		return len(k.Resources()) == 0 && len(k.Names("$MAYFLY_CONTROL_BUCKET", "active/")) == 0
	})
	assert.Empty(t, k.guestProcesses())
	for _, folder := range []string{"disks", "jobs"} {
		left, err := os.ReadDir(filepath.Join(k.Home, "local", folder))
		require.NoError(t, err)
		assert.Empty(t, left)
	}
	t.Logf("agents killed: %v; attempts: %v", k.lost, outcomes)
	assert.NotZero(t, outcomes["preempted"]+outcomes["lost"], "the kills met running jobs")
}

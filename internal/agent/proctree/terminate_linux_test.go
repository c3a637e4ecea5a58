package proctree

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// launcherCountdown outlasts the time after which the launcher of roles.py kills its workers. That time is seconds,
// as the launcher must be paused within it, and on a busy machine this process may not run for a while.
const launcherCountdown = 4 * time.Second

// Each script has one saver, which must hear once, be left to save, and be followed by no export.
func TestTheSaverHearsOnceAndIsLeftToSave(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("the roles are played by python3")
	}
	roles, err := filepath.Abs("testdata/roles.py")
	require.NoError(t, err)
	cast := fmt.Sprintf(`export PLAY="python3 %s" SAVE="python3 %[1]s saver"; `, roles)
	for name, c := range map[string]struct {
		script string
		// wants is a file that must exist afterwards, and log one that must have the saver's last words.
		wants, log string
	}{
		"alone":             {script: `$SAVE`, log: "output"},
		"nested shells":     {script: `echo 'sh -c "$SAVE && touch export"; touch export' >a.sh; bash a.sh; touch export`},
		"job control":       {script: `set -m; trap 'touch trap; exit' TERM; bash -c '$SAVE; touch export'; touch export`, wants: "trap"},
		"an exit trap":      {script: `trap '[ -e saved ] && touch trap' EXIT; $SAVE; touch export`, wants: "trap"},
		"a forwarding trap": {script: `trap 'kill $!; wait $!; touch trap; exit' TERM; $SAVE & wait; touch export`, wants: "trap"},
		"the background":    {script: `$SAVE & wait; touch export`},
		"an orphan":         {script: `(nohup env $SAVE &); sleep 300`},
		"timeout":           {script: `timeout 300 sh -c '$SAVE; touch export'; touch export`},
		"a pipe":            {script: `yes | $SAVE 2>&1 | grep -v saving | sed s/x/y/ | tee log; touch export`, log: "log"},
		"a substitution":    {script: `exec > >(tee log); $SAVE; touch export`, log: "log"},
		"a forked pool":     {script: `$PLAY pool fork`},
		"a spawned pool":    {script: `$PLAY pool spawn`},
		"a fork server":     {script: `$PLAY pool forkserver`},
		"a helper server":   {script: `$PLAY client`},
		"a wrapper":         {script: `$PLAY wrapper dies "$SAVE"`},
		"one that captures": {script: `$PLAY wrapper captures "$SAVE"`, log: "output"},
		"one that ignores":  {script: `$PLAY wrapper ignores "$SAVE"`},
		"one that waits":    {script: `$PLAY wrapper waits "$SAVE"`},
		"one that forwards": {script: `$PLAY wrapper forwards "exec $SAVE"`},
		"a launcher":        {script: `$PLAY launcher TORCHELASTIC_RUN_ID "exec $PLAY pool fork" "exec $PLAY server"`},
		"a failed worker":   {script: `$PLAY launcher TORCHELASTIC_RUN_ID "exec $SAVE" "trap 'exit 1' TERM; sleep 300 & wait"`},
		"a strange one":     {script: `echo "$SAVE; true" >rank.sh; $PLAY launcher LOCAL_RANK "exec sh rank.sh"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := startJob(t, cast+c.script)
			job.await("ready")
			ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
			defer cancel()
			stopped := make(chan struct{})
			go func() {
				defer close(stopped)
				job.Terminate(ctx, func() {
					for _, p := range job.list() {
						assert.True(t, isStill(p.pid))
					}
				})
			}()
			job.await("heard")
			// The save is slow, so that whatever would disturb it has the time to.
			saveTime := listenTime + listenTime/4
			if strings.Contains(c.script, "launcher") {
				saveTime = launcherCountdown
			}
			assert.Never(t, func() bool { return job.read("saved") != "" || isDone(stopped) }, saveTime, pollInterval)
			require.NoError(t, os.WriteFile(filepath.Join(job.dir, "go"), nil, 0o600))
			require.Eventually(t, func() bool { return isDone(stopped) }, patience, time.Millisecond)

			assert.Equal(t, "1", job.read("saved"))
			assert.NoFileExists(t, filepath.Join(job.dir, "export"))
			if c.wants != "" {
				assert.FileExists(t, filepath.Join(job.dir, c.wants))
			}
			if c.log != "" {
				assert.Regexp(t, "last words", job.read(c.log))
			}
		})
	}
}

func isDone(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

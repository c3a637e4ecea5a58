package proctree

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	if err := Adopt(); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// testJob is a script that runs in a directory of its own. Only one can run at a time.
type testJob struct {
	*Tree
	t      *testing.T
	dir    string
	exited <-chan error
}

func startJob(t *testing.T, script string) testJob {
	job := testJob{Tree: Below(os.Getpid()), t: t, dir: t.TempDir()}
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.SysProcAttr = job.dir, &syscall.SysProcAttr{Setsid: true}
	var err error
	job.exited, err = Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { job.Kill() })
	return job
}

func (j testJob) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(j.dir, name))
	return strings.TrimSpace(string(text))
}

// await returns what is in a file, once something is.
func (j testJob) await(name string) string {
	require.Eventually(j.t, func() bool { return j.read(name) != "" }, patience, time.Millisecond, name)
	return j.read(name)
}

func (j testJob) awaitPid(name string) int {
	pid, err := strconv.Atoi(j.await(name))
	require.NoError(j.t, err)
	return pid
}

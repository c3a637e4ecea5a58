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

// testJob is a script that runs in a directory of its own.
type testJob struct {
	*Tree
	t      *testing.T
	dir    string
	exited <-chan error
}

func startJob(t *testing.T, script string) testJob {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(dir, "output"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = log.Close() })
	job := testJob{Tree: Below(os.Getpid(), log), t: t, dir: dir}
	isChild := job.isTop
	job.isTop = func(p process, all table) bool {
		cwd, _ := os.Readlink(procFile(p.pid, "cwd"))
		return isChild(p, all) && cwd == dir
	}
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.SysProcAttr = job.dir, &syscall.SysProcAttr{Setsid: true}
	cmd.Stdout, cmd.Stderr = log, log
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

//go:build tools

package tools

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"mayfly.dev/mayfly/test/harness"
)

// typing returns a terminal on which some lines have been typed ahead.
func typing(t *testing.T, lines ...string) *os.File {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, terminal.Close())
		assert.NoError(t, keyboard.Close())
	})
	_, err = keyboard.WriteString(strings.Join(lines, "\n") + "\n")
	require.NoError(t, err)
	return terminal
}

func TestFromAnEmptyProjectToAJob(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Do("bundle", c.T.TempDir()) // The first build of the agent can take minutes.
	c.Do("local", "fault", "empty-project")
	c.Env = append(c.Env, "MAYFLY_PROFILE=")
	deploy := func(status int, answers ...string) string {
		command := c.Command(harness.Binary("mayfly"), "deploy", "--local", "--region", "us-central1")
		command.Stdin = typing(t, answers...)
		return command.Expect(status).Stderr
	}

	// Yes to the APIs, the image and the quota, but no to the plan.
	assert.NotRegexp(t, "Asked for|Building the VM image", deploy(2, "yes", "yes", "yes", "no"))
	// Yes to the image, the quota and the plan, and no to the smoke job.
	assert.Regexp(t, "(?s)Apply this plan.*Asked for 8 of PREEMPTIBLE_NVIDIA_H100_GPUS.*Building the VM image.*Apply complete",
		deploy(0, "yes", "yes", "yes", "no"))
	assert.Equal(t, "hello\n", c.Do("run", "--gpu", "none", "--", "echo", "hello"))
	assert.Contains(t, c.Expect(0, "image", "clean", "--local").Stderr, "No image build has left anything")
}

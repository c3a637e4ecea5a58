//go:build tools

package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
)

// withPodman makes a user whose images and containers are apart from the machine's own.
func withPodman(t *testing.T) *harness.Cloud {
	c := harness.New(t)
	top, err := os.MkdirTemp("", "podman")
	require.NoError(t, err)
	c.Env = append(c.Env,
		"CONTAINERS_STORAGE_CONF="+c.Write("storage.conf", fmt.Sprintf("[storage]\ndriver = \"vfs\"\ngraphroot = \"%s/root\"\nrunroot = \"%[1]s/run\"\n", top)),
		// crun refuses hosts with the hybrid cgroup layout.
		"CONTAINERS_CONF="+c.Write("containers.conf", fmt.Sprintf("[engine]\nruntime = \"runc\"\ntmp_dir = \"%s/tmp\"\nevents_logger = \"none\"\n", top)),
		// A Docker daemon on this machine would be preferred, and would not have the image.
		"DOCKER_HOST=unix://"+filepath.Join(top, "no-docker"))
	t.Cleanup(func() {
		c.Command("podman", "rm", "--all", "--force", "--time", "0").Expect(0)
		c.Command("podman", "rmi", "--all", "--force").Expect(0)
		assert.NoError(t, os.RemoveAll(top))
	})
	return c
}

// buildImage makes localhost/job:latest from busybox. It has no bash, and does not run as root.
func buildImage(c *harness.Cloud, version string) {
	c.Write("rootfs/version", version)
	shell(c, `
mkdir -p rootfs/bin rootfs/tmp && chmod 1777 rootfs/tmp
cp "$(command -v busybox)" rootfs/bin/
for applet in $(busybox --list | grep -vx busybox); do ln -sf busybox "rootfs/bin/$applet"; done
tar -c -C rootfs . | podman import --quiet --change USER=1234 --change ENV=PATH=/bin --change 'ENTRYPOINT=["/bin/false"]' - localhost/job:latest`)
}

func TestJobInAContainer(t *testing.T) {
	for driver := range harness.Drivers {
		t.Run(driver, func(t *testing.T) {
			c := withPodman(t)
			for _, command := range harness.Drivers[driver] {
				c.Do(command...)
			}
			const secret = "s3cr3t-in-a-box"
			shell(c, `printf s3cr3t-in-a-%s box | mayfly local secret token`)
			buildImage(c, "v1")
			c.Write("code/input.txt", "uploaded")
			c.Submit("boxed", `
image: localhost/job:latest
workdir: code
env: {LR: 1e-5}
secrets: {TOKEN: token}
setup: echo from-setup > /tmp/note; echo changed >> input.txt
run: |
  echo "$(cat /version) uid=$(id -u) $(cat /tmp/note) $(cat input.txt) $LR $TOKEN ${#TOKEN} from=${MAYFLY_RESUME_FROM##*/}"
  commit() { mkdir "$MAYFLY_CHECKPOINT_DIR/$1"; echo "$MAYFLY_CHECKPOINT_DIR" > "$MAYFLY_CHECKPOINT_DIR/$1/path"; touch "$MAYFLY_CHECKPOINT_DIR/$1/.mayfly-commit"; }
  if [ "$MAYFLY_ATTEMPT" = 3 ]; then
    [ "$(cat "$MAYFLY_RESUME_FROM/path")" = "$MAYFLY_CHECKPOINT_DIR" ]
    dd if=/dev/zero of=/dev/shm/large bs=1M count=1024 2>/dev/null
    echo trained > "$MAYFLY_OUTPUT_DIR/model"
    exit
  fi
  trap 'exit 0' TERM
  ( (set +e; trap 'sleep 1; commit on-signal; exit' TERM; commit ready-$MAYFLY_ATTEMPT; while :; do sleep 86399 & wait; done) & )
  sleep 86399 & wait
`)
			c.Await("boxed", "is ready", func(s harness.Status) bool { return s.Checkpoint.Path == "ready-1" })
			assert.NotContains(t, harness.ProcessArguments(t), secret)
			buildImage(c, "v2")
			c.Do("local", "preempt", "boxed", "--notice", "2m")
			c.Await("boxed", "is ready again", func(s harness.Status) bool { return s.Checkpoint.Path == "ready-2" })
			c.Do("local", "preempt", "boxed", "--notice", "0s")

			status := c.Finish("boxed", 0)
			assert.Equal(t, []string{"preempted", "preempted", "succeeded"}, status.Outcomes())
			assert.Equal(t, "on-signal", status.Attempts[1].Restored, "the orphan was signalled, and waited for")
			assert.Contains(t, status.Checkpoint.Prefix+status.Checkpoint.Amends, "/boxed/2/", "what the third attempt restored is no new checkpoint")
			assert.Equal(t, "v1 uid=1234 from-setup uploadedchanged 1e-5 [secret] 15 from=ready-2\n", c.Do("logs", "boxed", "--attempt", "3"),
				"the tag has moved, and the job has not")
			assert.True(t, strings.HasPrefix(status.Attempts[2].Image, "localhost/job@sha256:"), status.Attempts[2].Image)
			assert.NotContains(t, harness.ProcessArguments(t), "sleep\x0086399")
			c.Do("download", "boxed", "out")
			assert.Equal(t, "trained\n", c.Read("out/model"))
		})
	}
}

func TestContainerFailures(t *testing.T) {
	c := withPodman(t)
	buildImage(c, "v1")
	c.Submit("exits", "image: localhost/job:latest\nrun: [sh, -c, 'printf \"[%s]\" \"$@\"; exit 42', sh, 'a b', $HOME]")
	assert.Equal(t, new(42), c.Finish("exits", 1).ExitCode)
	assert.Equal(t, "[a b][$HOME]", c.Do("logs", "exits"))
	assert.Empty(t, shell(c, "podman ps --all --quiet"))

	shell(c, `tar -c -C rootfs version | podman import --quiet - localhost/no-shell`)
	c.Submit("no-shell", "image: localhost/no-shell\nrun: echo hello")
	status := c.Finish("no-shell", 1)
	assert.Equal(t, "dependency", status.Reason)
	assert.Contains(t, status.Message, "/bin/sh")
}

func TestTasksInContainersShareOnlyTheCacheAndTheMounts(t *testing.T) {
	t.Parallel()
	c := withPodman(t)
	buildImage(c, "v1")
	c.Write("code/input.txt", "uploaded")
	folder := strings.TrimSuffix(c.API().Put("big/file", "mounted"), "/file")
	c.Submit("boxed", `
image: localhost/job:latest
gpu: H100:3g.40gb
count: 3
parallel: 2
workdir: code
mounts: {big: `+folder+`}
run: |
  echo "$(cat input.txt) $(cat big/file)"; [ ! -e /tmp/junk ] || exit 9
  echo changed >> input.txt; touch /tmp/junk
  mkdir -p "$HF_HOME"; touch "$HF_HOME/$MAYFLY_TASK_INDEX"
  until [ -e "$HF_HOME/0" ] && [ -e "$HF_HOME/1" ]; do sleep 0.1; done`)
	c.Finish("boxed", 0)
	assert.Equal(t, strings.Repeat("uploaded mounted\n", 3), c.Do("logs", "boxed"))
}

func TestARehearsalSeesTheFilesOfAContainer(t *testing.T) {
	t.Parallel()
	c := withPodman(t)
	buildImage(c, "v1")
	report := c.Do("rehearse", "--notice", "0s", c.Write("job.yaml", `
image: localhost/job:latest
setup: [touch, built]
run: |
  echo 1 > notes
  cd "$MAYFLY_CHECKPOINT_DIR"; mkdir "step-$MAYFLY_ATTEMPT"; cd "step-$MAYFLY_ATTEMPT"; echo "$PWD" > state; touch .mayfly-commit
  sleep 600`))
	assert.Contains(t, report, "after it:\n  missing  ./notes\n\n")
}

func TestAContainerHasAShortTMPDIRAndThePathOfItsSource(t *testing.T) {
	c := withPodman(t)
	buildImage(c, "v1")
	c.Submit("base", `
image: localhost/job:latest
run: |
  touch "$TMPDIR/file"; [ ${#TMPDIR} -le 30 ]
  cd "$MAYFLY_CHECKPOINT_DIR"; mkdir best; cd best; pwd -P > path; touch .mayfly-commit`)
	c.Finish("base", 0)
	c.Submit("tune", `
image: localhost/job:latest
resume_from: base
run: test "$(cat "$MAYFLY_RESUME_FROM/path")" -ef "$MAYFLY_RESUME_FROM"`)
	c.Finish("tune", 0)
}

func TestAContainerIsStoppedOnlyIfItDoesNothing(t *testing.T) {
	c := withPodman(t)
	buildImage(c, "v1")
	c.Do("local", "fault", "idle-limit", "2s")
	const boxed = "gpu: none\nimage: localhost/job:latest\n"
	c.Submit("hung", boxed+"run: sleep 3600")
	c.Submit("writes", boxed+"run: for i in $(seq 20); do head -c 100000 /dev/zero > /tmp/file; sleep 0.3; done")
	assert.Equal(t, "idle", c.Finish("hung", 1).Reason)
	c.Finish("writes", 0)
}

package importer

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// awkward would run a command, or end a here-document, if it were not quoted.
const awkward = `it's "$(echo ran)" ` + "`echo ran`\nEND\n;*"

// execute runs an imported job's scripts as the agent would for task 1 of 2, with a docker that prints its arguments.
func execute(t *testing.T, home, file string) (output string, status int) {
	t.Helper()
	text, err := json.Marshal(awkward)
	require.NoError(t, err)
	job, dir := imported(t, strings.ReplaceAll(file, "AWKWARD", string(text))).Job, t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "docker"), []byte("#!/bin/sh\nprintf '<%s>' \"$@\""), 0o755))
	for _, script := range []string{job.Setup.Script, job.Run.Script} {
		cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
		cmd.Dir, cmd.Env = dir, []string{
			"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + dir,
			"MAYFLY_JOB_ID=job.1", "MAYFLY_ATTEMPT=1", "MAYFLY_TASK_INDEX=1", "MAYFLY_TASK_COUNT=2",
		}
		printed, _ := cmd.CombinedOutput()
		if output, status = output+string(printed), cmd.ProcessState.ExitCode(); status != 0 {
			break
		}
	}
	return output, status
}

func TestAStageCopiesSharedStorageUntilItHasAllOfIt(t *testing.T) {
	const stage = "file_mounts: {data: {name: shared}}\nrun: a\n"
	setup, dir := imported(t, stage+"---\n"+stage).Jobs[1].Setup.Script, t.TempDir()
	bash := func(script string) string {
		cmd := exec.Command("bash", "-e", "-c", script)
		cmd.Dir = dir
		output, _ := cmd.CombinedOutput() // One is meant to be cut short.
		return string(output)
	}
	bash("mkdir -p attached/stage-pipeline-1/data; echo whole > attached/stage-pipeline-1/data/a")
	bash("cp() { echo half > data/a; exit 1; }\n" + setup)
	require.Equal(t, "half\n", bash("cat data/a"))
	assert.Equal(t, "a\nwhole\n", bash(setup+"ls -A data/; cat data/a"))
	assert.Equal(t, "newer\n", bash("echo newer > data/a\n"+setup+"cat data/a"))
}

func TestScriptsBehaveAsInTheirOwnTool(t *testing.T) {
	const dstack, batch = "type: task\n", "taskGroups:\n- taskSpec:\n    runnables:\n"
	for name, c := range map[string]struct {
		file, output string
		status       int
	}{
		"SkyPilot goes on after a failure": {"setup: 'false; echo set'\nrun: 'false; false | true'", "set\n", 0},
		"dstack stops at one":              {dstack + "commands: [echo a, 'true &', 'false | true', (exit 3), echo b]", "a\n", 3},
		"dstack's entrypoint":              {dstack + "entrypoint: printf '%s $HOME'\ncommands: [AWKWARD]", awkward + " $HOME", 0},
		"dstack's working_dir":             {dstack + "working_dir: a b\ncommands: ['basename \"$DSTACK_WORKING_DIR\"']", "a b\n", 0},
		"dstack's image alone":             {dstack + "image: acme/app\nresources: {gpu: L4}", "<run><--rm><--network=host><--gpus=all>", 0},
		"Batch's rules for failures": {batch + `
    - {script: {text: exit 9}, ignoreExitStatus: true}
    - script: {text: echo $BATCH_JOB_ID $BATCH_TASK_RETRY_ATTEMPT; exit 4}
    - script: {text: echo skipped}
    - {script: {text: echo always; exit 5}, alwaysRun: true}`, "job 0\nalways\n", 4},
		"a runnable's timeout":   {batch + "    - {script: {text: exec sleep 60}, timeout: 0.01s}", "", 124},
		"a script's interpreter": {batch + `    - script: {text: "#!/bin/cat\nEND\n$HOME"}`, "#!/bin/cat\nEND\n$HOME\n", 0},
		"a runnable's variables": {batch + `
    - {script: {text: printf %s "$A"}, environment: {variables: {A: AWKWARD}}, displayName: AWKWARD}
    - script: {text: echo "<$A>"}`, awkward + "<>\n", 0},
		"a task's variables": {batch + `    - script: {text: printf %s "$A"}
  taskEnvironments: [variables: {A: first}, variables: {A: AWKWARD}]`, awkward, 0},
		"a container's command":        {batch + "    - container: {imageUri: acme/app, entrypoint: printf, commands: ['%s', AWKWARD]}", awkward, 0},
		"an image's entrypoint":        {batch + "    - container: {imageUri: acme/app, commands: [--say, AWKWARD]}", "<--><acme/app><--say><" + awkward + ">", 0},
		"a variable that is not given": {"envs: {MODEL: null}\nrun: echo ran", "MODEL: pass it with --env", 1},
	} {
		output, status := execute(t, t.TempDir(), c.file)
		assert.Equal(t, c.status, status, name)
		if strings.Contains(output, "<run>") || strings.Contains(output, "--env") {
			assert.Contains(t, output, c.output, name)
		} else {
			assert.Equal(t, c.output, output, name)
		}
	}
}

func TestLinksReplaceNoFile(t *testing.T) {
	const file = `{"file_mounts": {"~/a $(b)/it's": {"name": "results"}}, "run": "cd ~/a*/it* && echo kept > file && cd \"$OLDPWD\"; cat written/*/file"}`
	home := t.TempDir()
	for range 2 {
		output, _ := execute(t, home, file)
		assert.Equal(t, "kept\n", output)
	}

	own := filepath.Join(home, "a $(b)", "it's")
	require.NoError(t, os.Remove(own))
	require.NoError(t, os.WriteFile(own, []byte("mine"), 0o600))
	output, status := execute(t, home, file)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "is in the way")
	content, err := os.ReadFile(own)
	require.NoError(t, err)
	assert.Equal(t, "mine", string(content))
}

package e2e

// Field faults in what a job is given. The full disk and shared memory are in test/tools.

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

// rejection publishes an event that must be refused, and returns why it was.
func rejection(api harness.API, event string) string {
	api.T.Helper()
	message := api.Publish("", event)[0]
	return harness.Decode[harness.Status](api.T, api.AwaitControl(fmt.Sprintf("rejections/m-%s/%[1]s.json", message))).Message
}

// sparse makes a large file that takes no room.
func sparse(c *harness.Cloud, name string, size int64) {
	require.NoError(c.T, os.Truncate(c.Write(name, ""), size))
}

func TestFieldEveryFormOfVariableIsJudgedAlike(t *testing.T) {
	c := newCloud(t)
	api := c.API()
	const badName = `"MY-VAR" cannot name a variable`
	for document, problem := range map[string]string{
		"run: x\nenv:\n  MY-VAR: 1":                       "line 3: env: " + badName,
		"run: x\nenv:\n- MY-VAR=1":                        "line 3: env: " + badName,
		"{\"run\": \"x\",\n\"env\": {\"MY-VAR\": 1}}":     "line 2: env: " + badName,
		"run: x\nenv:\n  A: 1\n  A: 2":                    `line 4: env: duplicate key "A", first given on line 3`,
		"run: x\nenv:\n- A=1\n- A=2":                      `line 4: env: duplicate key "A", first given on line 3`,
		"{\"run\": \"x\", \"env\": {\"A\": 1,\n\"A\":2}}": `line 2: env: duplicate key "A", first given on line 1`,
	} {
		assert.Contains(t, c.Expect(badInput, "submit", c.Write("bad.yaml", document)).Stderr, problem)
		assert.Contains(t, rejection(api, document), problem)
	}
	assert.Contains(t, c.Expect(badInput, "submit", "--env", "MY-VAR=1", "--", "true").Stderr, "--env: "+badName)

	const run = `run: echo "$A $B $C"`
	c.Submit("mapping", run+"\nenv: {A: 3.10, B: 1e-5, C: off}")
	c.Do("submit", "--id", "flags", "--env", "A=3.10", "--env", "B=1e-5", "--env", "C=off", c.Write("job.yaml", run))
	api.Publish("", "id: list\nenv: [A=3.10, B=1e-5, C=off]\n"+run, `{"id": "json", "run": "echo $A $B $C", "env": {"A": 3.10, "B": 1e-5, "C": "off"}}`)
	for _, id := range []string{"mapping", "flags", "list", "json"} {
		c.Finish(id, succeeded)
		assert.Equal(t, "3.10 1e-5 off\n", c.Do("logs", id), id)
	}
}

func TestFieldOversizedUpload(t *testing.T) {
	c := newUser(t)
	for name, content := range map[string]string{
		".git/HEAD": "", ".gitignore": ".venv/\n", "app/src/.gitignore": "*.ckpt\n", "app/src/train.py": "code",
		"app/mayfly.yaml": "workdir: .\nrun: find . -type f | LC_ALL=C sort",
	} {
		c.Write(name, content)
	}
	sparse(c, "app/.venv/lib/torch.so", 3e9)
	sparse(c, "app/src/old.ckpt", 2e9)
	sparse(c, "app/data/stray.bin", 5e9)
	app := filepath.Join(c.Dir, "app")
	link := c.Home + "-link"
	require.NoError(t, os.Symlink(app, link))

	in := func(dir, stdin string, args ...string) *harness.Process {
		p := c.Command(harness.Binary("mayfly"), args...)
		p.Dir, p.Stdin = dir, strings.NewReader(stdin)
		return p
	}
	for _, path := range []*harness.Process{
		in(app, "", "run"), in(app, "", "submit", "--dry-run"), in(app, "", "submit", "--", "true"), in(c.Dir, "", "submit", "app/mayfly.yaml"),
		in(c.Dir, "run: x\nworkdir: "+app, "submit", "-"), in(c.Dir, "run: x\nworkdir: "+link, "run", "-"),
	} {
		said := path.Expect(badInput).Stderr
		assert.Regexp(t, `holds 5.0 GB, over the limit of 1GB. The largest files:\n +5.0 GB  data/stray.bin\n(?s:.*)5.0 GB  data/ \(1 file\)(?s:.*)--max-upload`, said)
		assert.NotRegexp(t, "torch.so|old.ckpt", said)
	}
	assert.NoDirExists(t, c.Home, "no cloud was started")
	assert.Contains(t, in(app, "", "submit", "--dry-run", "--max-upload", "6GB").Expect(0).Stdout, "Upload: 4 files, 5.0 GB")

	sparse(c, "app/data/stray.bin", 5000)
	in(app, "", "run", "--max-upload", "1kB").Expect(badInput)
	assert.Equal(t, "./data/stray.bin\n./mayfly.yaml\n./src/.gitignore\n./src/train.py\n", in(app, "", "run", "--max-upload", "10kB").Expect(succeeded).Stdout)
}

func TestFieldInputThatGitIgnores(t *testing.T) {
	c := newCloud(t)
	c.Write(".gitignore", "data/\n")
	c.Write("data/set.csv", "a,b\n")
	said := c.Expect(jobFailed, "run", "--", "cat", "data/set.csv").Stderr
	assert.Contains(t, said, "Left out: data (--dry-run says why; a line such as !data in .mayflyignore brings one back)")
	assert.Contains(t, c.Do("run", "--dry-run", "--", "cat", "data/set.csv"), "data (.gitignore: data/)")

	c.Write(".mayflyignore", "!data\n")
	assert.Equal(t, "a,b\n", c.Do("run", "--", "cat", "data/set.csv"))
}

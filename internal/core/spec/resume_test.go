package spec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/spec"
)

func resumed(script string) (spec.Command, error) {
	return spec.Job{Run: spec.Command{Script: script}, ResumeArgs: []string{"--resume"}}.Resumed("ckpt")
}

func TestResumeArgsGoToAScriptsLastCommand(t *testing.T) {
	// A caret marks where "$@" is added.
	for _, marked := range []string{
		"train^", "prepare\ntrain --lr 1^\n\n", "train^ # as in \"$@\"\n# done\n", "train \\\n  --lr 1^\n", "train^;", "cd src && A=é exec train^",
		"train^ > log 2>&1", "python -^ <<END\nprint(1)\nEND\n", `train '$@'^`, "go() { train \"$@\"; }\ngo^", "for i in 1; do x; done; train^",
		`train "$@" | tee log`, `for i in 1 2; do train "${@}"; done`, "train $* && cp a b",
	} {
		command, err := resumed(strings.ReplaceAll(marked, "^", ""))
		require.NoError(t, err, marked)
		assert.Equal(t, spec.Command{Script: strings.ReplaceAll(marked, "^", ` "$@"`), Parameters: []string{"--resume"}}, command)
	}
}

func TestAScriptWithNoPlainEndMustPlaceResumeArgs(t *testing.T) {
	for _, script := range []string{
		"train | tee log", "cd a && train | tee log", "for i in 1 2; do train; done", "if true; then train; fi", "train &", "a && train &", "train || true",
		"(train)", "train\nA=1", "train && echo done", "train\ncp a b", "# nothing", "train 'open", strings.Repeat("$((", 2000),
	} {
		_, err := resumed(script)
		assert.ErrorContains(t, err, `write "$@" in run`, script)
	}
}

func TestResumeArgsExpandOneVariable(t *testing.T) {
	job := valid(t, `
run: [train, $MAYFLY_RESUME_FROM]
resume_args: [--from=$MAYFLY_RESUME_FROM/last.ckpt, "${MAYFLY_RESUME_FROM}x", $MAYFLY_RESUME_FROM_X, $HOME, 1e-5, ""]`)
	command, err := job.Resumed("/c/$1")
	require.NoError(t, err)
	assert.Equal(t, []string{"train", "$MAYFLY_RESUME_FROM", "--from=/c/$1/last.ckpt", "/c/$1x", "$MAYFLY_RESUME_FROM_X", "$HOME", "1e-5", ""}, command.Argv)
}

func TestMistakesInTheCheckpointKeys(t *testing.T) {
	for document, problem := range map[string]string{
		"run: x\ncheckpoint: /scratch/ckpt":                   "line 2: checkpoint: \"/scratch/ckpt\" must be a path inside",
		"run: x\ncheckpoint: a/../..":                         "inside the working directory",
		"run: x\ncheckpoint: gs://abc/d":                      "inside the working directory",
		"run: x\ncheckpoint: $HOME/ckpt":                      "would not be expanded",
		"run: x\noutput: .":                                   "inside the working directory",
		"run: x\noutput: ''":                                  "inside the working directory",
		"run: x\ncheckpoint: a\ninputs: {a/base: gs://abc/d}": "line 3: inputs: \"a/base\" lies in the checkpoint directory",
		"run: x\nresume_args: --resume last":                  "write a list",
		"run: x | y\nresume_args: --resume":                   "line 2: resume_args: the script does not end in a plain command",
		"run: [bash, -ec, x]\nresume_args: --resume":          "write run as text",
		"run: x\nmounts: {a/b: gs://abc}\noutput: a":          `line 2: mounts: "a/b" overlaps "a"`,
		"run: x\nmounts: {a: gs://abc, a/b: gs://abd}":        "overlaps",
		"run: x\nmounts: {a: \"job:other\"}":                  "gs://bucket/path",
		"run: x\nresume_from: runs/ckpt":                      "cannot be a job's ID",
		"run: x\ninputs: {" + manyJobInputs(65) + "}":         "the limit is 64",
	} {
		_, err := parse(document, spec.Flags{})
		assert.ErrorContains(t, err, problem, document)
	}
}

func manyJobInputs(n int) (entries string) {
	for i := range n {
		entries += strings.Repeat("d", i+1) + `: "job:other", `
	}
	return entries
}

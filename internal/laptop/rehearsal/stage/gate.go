package stage

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/laptop/rehearsal"
)

// A gate holds the job between setup and run. It is a file that names the job's directories: the job prints
// its path, and waits until the rehearsal removes it. That needs only /bin/sh, and works from a container too,
// whose paths are the VM's.
const gateScript = `gate=$MAYFLY_LOG_DIR/.rehearsal
printf '%s\0' "$PWD" "$MAYFLY_CHECKPOINT_DIR" "$MAYFLY_OUTPUT_DIR" >"$gate"
printf '>>> Waiting while the rehearsal lists the files (%s).\n' "$gate"
while [ -e "$gate" ]; do sleep 0.05 2>/dev/null || :; done`

var gateLine = regexp.MustCompile(`>>> Waiting while the rehearsal lists the files \((/.*/\.rehearsal)\)\.\n`)

// longestGateLine allows for the longest path that Linux does.
const longestGateLine = 5000

// withGate puts a gate after a job's setup. That runs in a subshell, so that its exit, exec or cd does not reach the gate.
func withGate(setup spec.Command) spec.Command {
	switch {
	case setup.IsZero():
		return spec.Command{Script: gateScript}
	case len(setup.Argv) > 0:
		return spec.Command{Script: "(exec " + quoted(setup.Argv...) + ")\n" + gateScript}
	default:
		return spec.Command{Script: "(eval " + quoted(setup.Script) + ")\n" + gateScript}
	}
}

func quoted(words ...string) string {
	var all []string
	for _, word := range words {
		all = append(all, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return strings.Join(all, " ")
}

// gateFinder reads one node's output in one attempt.
type gateFinder struct {
	log *client.Log
	// rest is the output's end, which may hold the start of a line.
	rest string
}

// next returns the gate that the job has newly come to, if any.
func (f *gateFinder) next(ctx context.Context) (gate string, err error) {
	for chunk, err := range f.log.More(ctx) {
		if err != nil {
			return "", err
		}
		if gate = f.scan(string(chunk.Data)); gate != "" {
			break
		}
	}
	return gate, nil
}

func (f *gateFinder) scan(output string) (gate string) {
	output = f.rest + output
	if match := gateLine.FindStringSubmatch(output); match != nil {
		f.rest = ""
		return match[1]
	}
	f.rest = output[max(len(output)-longestGateLine, 0):]
	return ""
}

func directoriesAt(gate string) (directories, error) {
	text, err := os.ReadFile(gate)
	if err != nil {
		return nil, err
	}
	paths := strings.Split(string(text), "\x00")
	if len(paths) < 3 {
		return nil, fmt.Errorf("%s does not name the job's directories", gate)
	}
	return directories{rehearsal.WorkDir: paths[0], rehearsal.CheckpointDir: paths[1], rehearsal.OutputDir: paths[2]}, nil
}

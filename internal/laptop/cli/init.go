package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

const starterJob = `gpu: H100:1          # also H100:8, A100, L4, T4 or none
workdir: .           # uploaded, less credentials and what git or .mayflyignore ignores
timeout: 1h
# image: ghcr.io/acme/train:1.4    # else the command runs on the VM itself
# secrets: {HF_TOKEN: hf-token}    # names in Secret Manager
# budget: 50                       # US dollars
%s
# Save checkpoints in $MAYFLY_CHECKPOINT_DIR. After a preemption, $MAYFLY_RESUME_FROM names the newest.
# What is in $MAYFLY_OUTPUT_DIR at the end can be fetched with "mayfly download".
run: %s
`

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init [FILE]",
		Short:   "Write a starter job",
		Long:    "Write a starter job, by default " + defaultFile + ", that fits the files beside it. It replaces no file.",
		Example: "  mayfly init && mayfly run --local",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			path := append(args, defaultFile)[0]
			file, err := os.OpenFile(a.env.Path(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if errors.Is(err, fs.ErrExist) {
				return badInput("%s exists, and is untouched; name another file", path)
			}
			if err == nil {
				_, err = file.WriteString(starterFor(a.env.Path(filepath.Dir(path))))
				err = errors.Join(err, file.Close())
			}
			if err != nil {
				return badInput("%v", err)
			}
			a.say("Wrote %s. To try it on this machine, for free: mayfly run --local %[1]s", path)
			return nil
		},
	}
}

func starterFor(dir string) string {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	setup, run := "", `echo "Hello from $MAYFLY_JOB_ID" | tee "$MAYFLY_OUTPUT_DIR/hello.txt"`
	for _, script := range []string{"main.py", "train.py"} {
		if has(script) {
			run = "python3 " + script
		}
	}
	if has("requirements.txt") {
		// In an environment of its own: on the local cloud, setup runs on this machine.
		setup, run = "setup: python3 -m venv .mayfly-venv && .mayfly-venv/bin/pip install -r requirements.txt\n", "|\n  . .mayfly-venv/bin/activate\n  "+run
	}
	return fmt.Sprintf(starterJob, setup, run)
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of a job, for editors",
		Example: "  mayfly schema > job.schema.json",
		Args:    takes(),
		RunE:    func(*cobra.Command, []string) error { return a.printJSON(spec.JSONSchema(placement.Builtin())) },
	}
}

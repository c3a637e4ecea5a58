package draft

import (
	"fmt"
	"os"
	"path/filepath"
)

const starterJob = `gpu: H100:1          # also H100:8, H200:8, B200:8, RTX-PRO-6000, A100, L4, T4 or none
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

// Starter writes a first job that fits the files in a folder.
func Starter(dir string) string {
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
		setup = "setup: python3 -m venv .mayfly-venv && .mayfly-venv/bin/pip install -r requirements.txt\n"
		run = "|\n  . .mayfly-venv/bin/activate\n  " + run
	}
	return fmt.Sprintf(starterJob, setup, run)
}

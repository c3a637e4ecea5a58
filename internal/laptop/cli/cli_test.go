package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommandsRunSideBySideEachWithItsOwnFolderAndVariables(t *testing.T) {
	for i := range 8 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			dir, own := t.TempDir(), fmt.Sprintf("train-%d.py", i)
			require.NoError(t, os.WriteFile(filepath.Join(dir, own), nil, 0o644))
			mayfly := func(profile string, args ...string) (int, string) {
				var output bytes.Buffer
				env := []string{"MAYFLY_HOME=home", "MAYFLY_PROFILE=" + profile}
				status := Run(t.Context(), Invocation{Args: args, Env: env, Dir: dir, Stdout: &output, Stderr: &output})
				return status, output.String()
			}
			status, output := mayfly("local", "init")
			require.Zero(t, status, output)
			status, output = mayfly("local", "submit", "--dry-run")
			assert.Zero(t, status, output)
			assert.Contains(t, output, own)

			status, output = mayfly("absent", "list")
			assert.Equal(t, 3, status)
			assert.Contains(t, output, filepath.Join(dir, "home", "profiles", "absent.json"))
			status, output = mayfly("", "validate", "absent.yaml")
			assert.Equal(t, 2, status)
			assert.Equal(t, "mayfly: open absent.yaml: no such file or directory\n", output)
		})
	}
}

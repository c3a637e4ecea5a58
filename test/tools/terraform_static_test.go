//go:build tools

package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// These tests reach no cloud: validate configures no provider, and the module's own tests mock theirs.

func TestTerraformRootsAreValid(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"terraform", "tofu"} {
		for name, root := range map[string]string{"module": ".", "local": "local", "minimal": "examples/minimal", "full": "examples/full"} {
			t.Run(program+"/"+name, func(t *testing.T) {
				initAndRun(t, program, filepath.Join(scratchModule(t), root), "validate")
			})
		}
	}
}

func TestTerraformModuleAvoidsKnownTraps(t *testing.T) {
	t.Parallel()
	output := initAndRun(t, "terraform", scratchModule(t), "test")
	require.Regexp(t, `Success! [1-9]\d* passed`, output)
}

// scratchModule copies the module and the catalog that it reads, so that init leaves the checkout clean.
func scratchModule(t *testing.T) string {
	t.Helper()
	scratch := t.TempDir()
	for _, dir := range []string{"terraform", "internal/core/placement"} {
		require.NoError(t, os.CopyFS(filepath.Join(scratch, dir), os.DirFS(filepath.Join("../..", dir))))
	}
	return filepath.Join(scratch, "terraform")
}

// initAndRun returns what the subcommand printed.
func initAndRun(t *testing.T, program, dir, subcommand string) string {
	t.Helper()
	var output []byte
	for _, step := range []string{"init", subcommand} {
		var err error
		output, err = exec.CommandContext(t.Context(), program, "-chdir="+dir, step, "-no-color").CombinedOutput()
		require.NoError(t, err, "%s %s:\n%s", program, step, output)
	}
	return string(output)
}

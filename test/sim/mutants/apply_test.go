package mutants

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var root, _ = filepath.Abs("../../..")

func markedPlaces(t *testing.T) map[string]place {
	places, err := findPlaces(filepath.Join(root, "internal"))
	require.NoError(t, err)
	return places
}

// goWithMutants runs a subcommand of go on the product with every mutant in it.
func goWithMutants(t *testing.T, subcommand string, args ...string) {
	files, err := overlayFiles(markedPlaces(t), all)
	require.NoError(t, err)
	overlay, err := writeOverlay(t.TempDir(), files)
	require.NoError(t, err)
	command := exec.Command("go", append([]string{subcommand, "-overlay", overlay}, args...)...)
	// As the simulation is built, also when the race detector has had cgo turned on for this test.
	command.Dir, command.Env = root, append(command.Environ(), "CGO_ENABLED=0")
	output, err := command.CombinedOutput()
	require.NoError(t, err, "bring mutants.go up to date:\n%s", output)
}

func TestEveryMutantCompiles(t *testing.T) {
	var packages []string
	for _, at := range markedPlaces(t) {
		packages = append(packages, filepath.Dir(at.file.path))
	}
	goWithMutants(t, "build", packages...)
}

func TestEveryMarkerHasAMutant(t *testing.T) {
	var used []string
	for _, m := range all {
		for _, e := range m.edits {
			used = append(used, e.marker)
		}
	}
	for marker, at := range markedPlaces(t) {
		assert.Contains(t, used, marker, at.file.path)
	}
}

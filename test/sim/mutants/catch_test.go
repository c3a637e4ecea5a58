//go:build tools

package mutants

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// jobs is how many the simulation may take to notice. It stops at the first broken promise.
const jobs = "20000"

var verdict = regexp.MustCompile(`(?s)(seed \d+).*broken promise: ([^:]+): ([^\n]+)`)

func TestBreakingARuleBreaksAPromise(t *testing.T) {
	t.Parallel()
	simulation := buildTests(t, filepath.Join(root, "test/sim"))
	for _, m := range simulated {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			// On one core the worlds are played in order, so the same one fails each time.
			output := simulation.mustFail(t, m, "-test.run=Hold", "-test.cpu=1", "-jobs="+jobs, "-kind="+m.kind)
			found := verdict.FindStringSubmatch(output)
			require.NotNil(t, found, "it failed in some other way:\n%s", output)
			t.Logf("%s breaks %q: %s", found[1], found[2], found[3])
			require.Regexp(t, m.promises, found[2])
		})
	}
}

func TestDroppingANeighbouringFileChangesAResult(t *testing.T) {
	t.Parallel()
	marked := markedPlaces(t)[droppedNeighbour.edits[0].marker]
	tests := buildTests(t, filepath.Dir(marked.file.path))
	output := tests.mustFail(t, droppedNeighbour, "-test.run=ACutNeverChanges", "-test.failfast")
	require.Contains(t, output, "changed result: ../output/published best")
}

// testProgram is the tests of the package in a folder, built with every mutant.
type testProgram struct{ path, folder string }

func buildTests(t *testing.T, folder string) testProgram {
	program := testProgram{filepath.Join(t.TempDir(), "mutants.test"), folder}
	goWithMutants(t, "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", program.path, folder)
	return program
}

func (p testProgram) mustFail(t *testing.T, m mutant, args ...string) (output string) {
	command := exec.CommandContext(t.Context(), p.path, args...)
	command.Dir, command.Env = p.folder, append(command.Environ(), chosenMutant+"="+m.name)
	printed, err := command.CombinedOutput()
	require.Error(t, err, "no test noticed")
	return string(printed)
}

//go:build tools

package mutants

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// mostJobs is how many the simulation may take to notice. It stops at the first broken promise.
const mostJobs = 20000

// seedsFile holds the seed of the world that caught each mutant, which saves playing the worlds before it. A change
// to the product or the simulation can make a seed miss. That costs only time, as the search then starts from the first.
const seedsFile = "testdata/seeds.json"

var update = flag.Bool("update", false, "write the seeds that caught the mutants to "+seedsFile)

var breachPattern = regexp.MustCompile(`(?s)seed (\d+).*broken promise: ([^:]+): ([^\n]+)`)

// A breach is a broken promise, as the simulation reports it.
type breach struct {
	seed            int
	promise, detail string
}

func TestBreakingARuleBreaksAPromise(t *testing.T) {
	t.Parallel()
	simulation := buildTests(t, filepath.Join(root, "test/sim"))
	known := readSeeds(t)
	var mu sync.Mutex
	caughtBy := maps.Clone(known)
	if *update {
		t.Cleanup(func() { writeSeeds(t, caughtBy) })
	}
	for _, m := range simulated {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			found := simulation.play(t, m, cmp.Or(known[m.name], 1), 1)
			if found == nil || !regexp.MustCompile(m.promises).MatchString(found.promise) {
				t.Log("the stored seed misses; `make mutant-seeds` stores one that catches it")
				found = simulation.play(t, m, 1, mostJobs)
			}
			require.NotNil(t, found, "no test noticed")
			t.Logf("seed %d breaks %q: %s", found.seed, found.promise, found.detail)
			require.Regexp(t, m.promises, found.promise)
			mu.Lock()
			defer mu.Unlock()
			caughtBy[m.name] = found.seed
		})
	}
}

// play simulates enough worlds for so many jobs. It returns nil if every promise holds.
func (p testProgram) play(t *testing.T, m mutant, firstSeed, jobs int) *breach {
	// On one core the worlds are played in order, so the same one fails each time.
	output, err := p.run(t, m,
		"-test.run=Hold", "-test.cpu=1", "-kind="+m.kind, fmt.Sprint("-seed=", firstSeed), fmt.Sprint("-jobs=", jobs))
	if err == nil {
		return nil
	}
	parts := breachPattern.FindStringSubmatch(output)
	require.NotNil(t, parts, "it failed in some other way:\n%s", output)
	seed, err := strconv.Atoi(parts[1])
	require.NoError(t, err)
	return &breach{seed, parts[2], parts[3]}
}

func readSeeds(t *testing.T) (seeds map[string]int) {
	data, err := os.ReadFile(seedsFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &seeds))
	return seeds
}

// writeSeeds leaves out those of mutants that no longer exist.
func writeSeeds(t *testing.T, seeds map[string]int) {
	maps.DeleteFunc(seeds, func(name string, _ int) bool {
		return !slices.ContainsFunc(simulated, func(m mutant) bool { return m.name == name })
	})
	data, err := json.MarshalIndent(seeds, "", "  ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(seedsFile, append(data, '\n'), 0o644))
}

func TestDroppingANeighbouringFileChangesAResult(t *testing.T) {
	t.Parallel()
	marked := markedPlaces(t)[droppedNeighbour.edits[0].marker]
	tests := buildTests(t, filepath.Dir(marked.file.path))
	output, err := tests.run(t, droppedNeighbour, "-test.run=ACutNeverChanges", "-test.failfast")
	require.Error(t, err, "no test noticed")
	require.Contains(t, output, "changed result: ../output/published best")
}

// testProgram is the tests of the package in a folder, built with every mutant.
type testProgram struct{ path, folder string }

func buildTests(t *testing.T, folder string) testProgram {
	program := testProgram{filepath.Join(t.TempDir(), "mutants.test"), folder}
	goWithMutants(t, "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", program.path, folder)
	return program
}

func (p testProgram) run(t *testing.T, m mutant, args ...string) (output string, err error) {
	command := exec.CommandContext(t.Context(), p.path, args...)
	command.Dir, command.Env = p.folder, append(command.Environ(), chosenMutant+"="+m.name)
	printed, err := command.CombinedOutput()
	return string(printed), err
}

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

const (
	// lastSeed ends the search for a world that catches a mutant.
	lastSeed     = 1000
	jobsInAWorld = 20
)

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
			stored := cmp.Or(known[m.name], 1)
			found := simulation.search(t, m, stored, stored)
			if found == nil {
				t.Log("the stored seed misses; `make mutant-seeds` stores one that catches it")
				found = simulation.search(t, m, 1, lastSeed)
			}
			require.NotNil(t, found, "no world breaks %q", m.promises)
			t.Logf("seed %d breaks %q: %s", found.seed, found.promise, found.detail)
			mu.Lock()
			defer mu.Unlock()
			caughtBy[m.name] = found.seed
		})
	}
}

// search returns the first breach of one of the mutant's own promises, or nil. A world ends at its first breach, and
// in some that is of another promise.
func (p testProgram) search(t *testing.T, m mutant, first, last int) *breach {
	for first <= last {
		found := p.play(t, m, first, last)
		if found == nil || regexp.MustCompile(m.promises).MatchString(found.promise) {
			return found
		}
		t.Logf("seed %d breaks another promise, %q", found.seed, found.promise)
		first = found.seed + 1
	}
	return nil
}

// play simulates the worlds of a range of seeds until one breaks a promise. It returns nil if none does.
func (p testProgram) play(t *testing.T, m mutant, first, last int) *breach {
	jobs := (last - first + 1) * jobsInAWorld
	// On one core the worlds are played in order, so the same one fails each time.
	output, err := p.run(t, m,
		"-test.run=Hold", "-test.cpu=1", "-kind="+m.kind, fmt.Sprint("-seed=", first), fmt.Sprint("-jobs=", jobs))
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

package spec_test

import (
	"flag"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"mayfly.dev/mayfly/internal/core/spec"
)

// numbered joins count copies of a format, each given its index and the one after.
func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.NewReplacer("#", fmt.Sprint(i), "+", fmt.Sprint(i+1)).Replace(format))
	}
	return text.String()
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

// pastALimit holds documents, each with the words of its refusal.
var pastALimit = map[string][2]string{
	"size":                   {"run: " + strings.Repeat("x", spec.MaxBytes), "the limit is 120 KiB"},
	"size as JSON":           {"run: '" + strings.Repeat(`"`, spec.MaxBytes/2) + "'", "the limit is 120 KiB"},
	"nested YAML":            {"name: a\nrun: " + nested(32), "line 2: lists and mappings are nested past the limit of 32 levels"},
	"nested JSON":            {`{"run": ` + nested(32) + "}", "line 1: lists and mappings are nested past the limit of 32 levels"},
	"nested past the parser": {`{"run": ` + nested(50000) + "}", "limit of 32 levels"},
	"nested blocks":          {"run:\n" + strings.Repeat("- ", 50000) + "x", "line 2: lists and mappings are nested past the limit of 32 levels"},
	"aliases of a long text": {"name: &a " + strings.Repeat("x", 60000) + "\nrun: [" + strings.Repeat("*a, ", 15000) + "]", "line 2: aliases expand the job past the limit of 1024 KiB"},
	"aliases of aliases":     {"a0: &a0 x\n" + numbered(100, "a+: &a+ [*a#, *a#, *a#]\n"), "aliases expand the job past the limit of 1024 KiB"},
	"a chain of merges":      {"a0: &a0 {}\n" + numbered(200, "a+: &a+ {<<: *a#, k#: v}\n"), "at most 10000 entries"},
	"merges of nothing":      {"a: &a [" + strings.Repeat("{},", 20000) + "]\nenv: {" + strings.Repeat("<<: *a,", 8000) + "}", "at most 10000 entries"},
	"regions":                {"run: x\nregions: [" + strings.Repeat("a,", 50000) + "]", "regions: there are 50000 entries"},
	"variables":              {"run: x\nenv:\n" + numbered(4097, "  V#: x\n"), "line 4099: env: there are 4097 entries and the limit is 4096"},
	"variables as a list":    {"run: x\nenv:\n" + numbered(4097, "- V#=x\n"), "line 4099: env: there are 4097 entries and the limit is 4096"},
	"secrets":                {"run: x\nsecrets:\n" + numbered(4097, "  V#: x\n"), "secrets: there are 4097 entries"},
	"inputs":                 {"run: x\ninputs:\n" + numbered(4097, "  d#: gs://abc\n"), "inputs: there are 4097 entries"},
	"labels":                 {"run: x\nlabels:\n" + numbered(4097, "  l#: x\n"), "labels: there are 4097 entries"},
	"a long mistake":         {"run: x\nid: " + strings.Repeat("é", 50000), "cannot be an ID"},
	"a line of tags":         {"run: [" + strings.Repeat("! a,", 30000) + "]", "leading !"},
}

func TestARefusalNamesItsLimitBriefly(t *testing.T) {
	for name, c := range pastALimit {
		_, err := parse(c[0], spec.Flags{})
		require.ErrorContains(t, err, c[1], name)
		assert.Less(t, len(err.Error()), 3000, name)
	}
}

func TestJobsAtTheLimitsAreAccepted(t *testing.T) {
	assert.Len(t, valid(t, "run: x\nenv:\n"+numbered(4096, "  VARIABLE_#: value\n")).Env, 4096)
	assert.Len(t, valid(t, "run: x\ninputs:\n"+numbered(4096, "  d#: gs://abc/#\n")).Inputs, 4096)
	script := strings.Repeat("<", spec.MaxBytes-len(`{"run":"","retries":0}`))
	assert.Equal(t, script, valid(t, "run: "+script).Run.Script)
	assert.Len(t, valid(t, "name: &a --flag\nrun: [x"+strings.Repeat(", *a", 10000)+"]").Run.Argv, 10001)
	merged := "run: x\nenv: " + strings.Repeat("{<<: ", 30) + "{A: b}" + strings.Repeat("}", 30)
	assert.Equal(t, map[string]string{"A": "b"}, valid(t, merged).Env)
}

func TestInputsAreRefusedExactlyWhenTheyOverlap(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		paths := rapid.SliceOfNDistinct(rapid.StringMatching(`a[-b]?(/a[-b]?){0,2}/?`), 1, 4, rapid.ID).Draw(t, "paths")
		document, overlap := "run: x\ninputs:\n", false
		for i, first := range paths {
			document += "  " + first + ": gs://abc/d\n"
			for j, second := range paths {
				overlap = overlap || (i != j && strings.HasPrefix(path.Clean(first)+"/", path.Clean(second)+"/"))
			}
		}
		_, err := parse(document, spec.Flags{})
		assert.Equal(t, overlap, err != nil, err)
	})
}

// BenchmarkRefusal fails if turning a job down could hold a function up.
func BenchmarkRefusal(b *testing.B) {
	for name, c := range pastALimit {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := parse(c[0], spec.Flags{})
				require.Error(b, err)
			}
			require.Less(b, b.Elapsed().Seconds()/float64(b.N), 0.5)
		})
	}
}

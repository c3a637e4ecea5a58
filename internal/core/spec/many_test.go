package spec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/core/spec"
)

func TestMistakesInGroupsArraysAndPipelines(t *testing.T) {
	hundred := "[" + strings.Repeat("1, ", 99) + "1]"
	for document, message := range map[string]string{
		"matrix: {}":       "it is empty",
		"matrix: {LR: []}": "LR has no values",
		"matrix: {A: " + hundred + ", B: " + hundred + ", C: " + hundred + "}": "100 x 100 x 100 values make more than the limit of 100000 tasks",
		"matrix: {LR: [1]}\nenv: {LR: 2}":                                      "LR is also in env",
		"matrix: {LR: [1]}\ncount: 2":                                          "remove one of the two",
		"count: 0":                                                             "100000",
		"count: 100001":                                                        "100000",
		"parallel: 4":                                                          "add count or matrix",
		"nodes: 129":                                                           "128",
		"nodes: 2\ncount: 2":                                                   "one VM at most",
		"nodes: 2\ngpu: H100:1g.10gb":                                          "MIG slices cannot work together",
		"gpu: H100:1g.5gb":                                                     "1g.10gb",
		"gpu: L4:1g.10gb":                                                      "H100",
		"id: a\nafter: [a]":                                                    "wait for itself",
		"after: ['Not an ID']":                                                 "cannot be a job's ID",
		"count: 9\nparallel: 2\nwork: 1h\ndeadline: 4h":                        "take 5 turns with parallel 2",
	} {
		_, err := parse("run: x\n"+document, spec.Flags{})
		assert.ErrorContains(t, err, message, document)
	}
}

func TestEachCombinationIsOneTask(t *testing.T) {
	job := valid(t, "run: x\nenv: {KEPT: yes}\nmatrix: {LR: [1e-5, 3.10], BATCH: [8, 016, 32]}")
	var tasks []string
	for index := range job.Tasks() {
		env := job.Task("a", index).Env
		tasks = append(tasks, env["BATCH"]+" "+env["LR"]+" "+env["KEPT"])
	}
	assert.Equal(t, []string{"8 1e-5 yes", "8 3.10 yes", "016 1e-5 yes", "016 3.10 yes", "32 1e-5 yes", "32 3.10 yes"}, tasks)
}

//go:build unix

package proctree

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func setOf(list ...syscall.Signal) (set signals) {
	for _, signal := range list {
		set |= 1 << (signal - 1)
	}
	return set
}

// sketch reads a tree with a line for each process: a space for each ancestor, a name, and words for its traits.
func sketch(lines ...string) []*member {
	var all, ancestors []*member
	for i, line := range lines {
		words := strings.Fields(line)
		m := &member{process: process{pid: i + 1}, traits: traits{arguments: words[:1]}}
		for _, word := range words[1:] {
			map[string]func(){
				"catches":    func() { m.caught = setOf(syscall.SIGTERM) },
				"collects":   func() { m.blocked = setOf(syscall.SIGTERM) },
				"ignores":    func() { m.ignored = setOf(syscall.SIGTERM) },
				"loads":      func() { m.caught = setOf(syscall.SIGTERM, syscall.SIGBUS, syscall.SIGSEGV, syscall.SIGFPE) },
				"background": func() { m.ignored = setOf(syscall.SIGINT, syscall.SIGQUIT) },
				"stray":      func() { m.stray = true },
				"excused":    func() { m.excused = true },
				"waits":      func() { m.waitsFor = anyChild },
				"writes":     func() { m.outputs = []pipe{1} },
				"reads":      func() { m.input = 1 },
			}[word]()
		}
		depth := strings.Index(line, words[0])
		if depth > 0 {
			m.up = ancestors[depth-1]
			m.up.children = append(m.up.children, m)
		}
		all, ancestors = append(all, m), append(ancestors[:depth], m)
	}
	return all
}

// In these nobody exits, so each shows how long a process can be kept waiting.
func TestWhenEachHears(t *testing.T) {
	const grace, half, last, never = 90, 45, 89, -1
	for name, c := range map[string]struct {
		tree []string
		want []int
	}{
		"nothing saves":             {[]string{"bash", " train writes", "  worker", " tee reads"}, []int{0, 0, 0, 0}},
		"a loader's workers":        {[]string{"train catches", " worker loads", " tracker ignores"}, []int{0, last, last}},
		"a loader with no saver":    {[]string{"train", " worker loads"}, []int{0, 0}},
		"a signal that is blocked":  {[]string{"train collects", " worker"}, []int{0, last}},
		"a parent that only waits":  {[]string{"wrapper catches waits", " train catches"}, []int{0, 1}},
		"a parent that may be deaf": {[]string{"wrapper catches", " train catches"}, []int{0, half}},
		"a parent that ignores it":  {[]string{"wrapper ignores", " train catches", " server"}, []int{0, 0, last}},
		"make":                      {[]string{"make catches", " sh", "  train catches"}, []int{last, last, 0}},
		"a launcher":                {[]string{"mpirun catches", " rank catches", "  worker loads", " deaf"}, []int{last, 0, last, last}},
		"a launcher with no saver":  {[]string{"torchrun catches", " rank"}, []int{0, 0}},
		"a pipe from a saver":       {[]string{"bash", " train catches writes", " tee reads"}, []int{last, 0, last}},
		"a pipe to a saver":         {[]string{"bash", " cat writes", " train catches reads"}, []int{last, half, 0}},
		"a pipe between savers":     {[]string{"bash", " train catches writes", " pv catches reads"}, []int{last, 0, half}},
		"a server for the saver":    {[]string{"bash", " server background", " train catches"}, []int{last, last, 0}},
		"a client must not go on":   {[]string{"bash", " server catches background", " infer"}, []int{last, 0, 0}},
		"a trap that saves":         {[]string{"bash catches", " sleep", " cp excused"}, []int{0, 0, never}},
		"daemons":                   {[]string{"train catches", "cache stray", "redis stray catches"}, []int{0, last, half}},
		"orphans that save":         {[]string{"sleep", "one stray catches", "two stray catches"}, []int{0, 0, 0}},
	} {
		members := sketch(c.tree...)
		heard := slices.Repeat([]int{never}, len(members))
		for second := range grace {
			moment{members: members, elapsed: time.Duration(second) * time.Second, grace: grace * time.Second}.decide()
			for i, m := range members {
				if m.due && heard[i] == never {
					heard[i] = second
				}
			}
		}
		assert.Equal(t, c.want, heard, name)
	}
}

func TestAProgramIsKnownByItsScriptOrModule(t *testing.T) {
	for line, want := range map[string]string{
		"/opt/python/bin/python3.12 /opt/python/bin/torchrun train.py": "torchrun",
		"python -u -m deepspeed.launcher.launch train.py":              "deepspeed.launcher.launch",
		"/bin/bash train.sh": "bash",
		"":                   "",
	} {
		assert.Equal(t, want, traits{arguments: strings.Fields(line)}.program())
	}
}

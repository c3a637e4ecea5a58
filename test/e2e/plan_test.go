package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/test/harness"
)

func TestThePlannerReproducesPublishedFigures(t *testing.T) {
	c := newUser(t)
	for use, year := range map[string]string{"100": `105,120`, "70%": `73,584`, "40": `42,048`} {
		assert.Regexp(t, `Rent all +\$`+year+` `, c.Do("plan", "buy", "--gpus", "4", "--rate", "$3", "--use", use))
	}
	assert.Regexp(t, `Power +\$1,752 `, c.Do("plan", "buy", "--gpus", "1", "--kw", "2", "--kwh", "0.10"))
	assert.Regexp(t, `Weights +280\.0\n`, c.Do("plan", "gpu", "--parameters", "70B", "--precision", "FP32"))
	// The hardware and the rent are published. The cost of running them is not itemised, so the staff's is made up.
	assert.Regexp(t, `(?s)Hardware +\S+ +\$7,000,000 .*Own all +\S+ +\$7,600,000 .*Rent all +\S+ +\$26,280,000 `,
		c.Do("plan", "buy", "--gpus", "200", "--rate", "5", "--hardware", "35,000", "--kw", "0", "--space", "0", "--maintenance", "0", "--staff", "1000"))
	assert.Regexp(t, `only while needed +\$840\.00 +\$504\.00`,
		c.Do("plan", "mix", "--on-demand", "3.50", "--demand", c.Write("day.csv", "time,gpus\n2026-01-01 00:00,16\n2026-01-01 12:00,4\n")))

	assert.Contains(t, c.Expect(badInput, "plan", "buy", "--use", "0.7").Stderr, "write 70% or 0.7%")
	assert.Contains(t, c.Expect(badInput, "plan", "buy", "--use", "1.0").Stderr, "write 100% or 1%")
	assert.Contains(t, c.Expect(badInput, "plan", "gpu", "--parameters", "70").Stderr, "did you mean 70B?")
	assert.Contains(t, c.Expect(badInput, "plan", "gpu").Stderr, "--parameters")
}

func TestAMixFromTheDeploymentsOwnHistory(t *testing.T) {
	c := newCloud(t)
	assert.Contains(t, c.Expect(badInput, "plan", "mix").Stderr, "no H100 was in use")
	c.Submit("group", "nodes: 2\ngpu: H100:4"+gated)
	c.Submit("array", "count: 2\ngpu: H100:8"+gated)
	c.Submit("other", "gpu: L4"+gated)
	c.AwaitFile("trace", "started 1\nstarted 1\nstarted 1\nstarted 1\nstarted 1\n")
	c.Write("go", "")
	c.Finish("group", succeeded)
	c.Finish("array", succeeded)
	plan := harness.Decode[struct {
		Peak float64 `json:"peak_gpus"`
	}](t, c.Do("plan", "mix", "--json"))
	assert.InDelta(t, 24, plan.Peak, 0)
}

func TestThePlannerKnowsGPUsThatAreOnlyBought(t *testing.T) {
	c := newCloud(t)
	assert.Regexp(t, `(?s)L40S:1 +1 +48 .*Google does not rent it out.*Left out: A10 \(no fp8\), A100 \(no fp8\)`,
		c.Do("plan", "gpu", "--parameters", "20B", "--precision", "fp8"))
	assert.Regexp(t, `--kw +0.625 \(default\)`, c.Do("plan", "buy", "--gpu", "l40s", "--rate", "1.5", "--hardware", "12,000"))
}

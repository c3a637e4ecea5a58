package spec_test

import (
	"encoding/json"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

func TestTermsAsPeopleTypeThem(t *testing.T) {
	want := valid(t, "run: x\ngpu: [H100:8, A100:8]\nbudget: 2500\nmax_price: 99.5\nwork: 24h\ndeadline: 36h")
	for _, keys := range []string{
		"gpu: h100x8, a100:8\nbudget: $2,500\nmax_price: '99.50'\nwork: 1d\ndeadline: 1d 12h",
		"gpu: [H100:8, A100:8, H100:8]\nbudget: 2,500.00 USD\nmax_price: $99.5\nwork: 1440m\ndeadline: 1.5d",
	} {
		assert.Equal(t, want, valid(t, "run: x\n"+keys))
	}
	assert.Equal(t, want, valid(t, string(want.JSON())))
	var stored spec.Job
	require.NoError(t, json.Unmarshal(want.JSON(), &stored))
	assert.Equal(t, want, stored)
	assert.Equal(t, spec.Duration(48*time.Hour), want.WithDefaults().Timeout, "the default timeout leaves room for the work")
}

func TestTermsThatCannotBeMetAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		"budget: 2,50":                         "not an amount",
		"budget: 2.500":                        "thousands or cents",
		"budget: -5":                           "not an amount",
		"max_price: 0":                         "above zero",
		"budget: 1e3":                          "not an amount",
		"gpu: []":                              "a value is missing",
		"gpu: [L4, H100:3]":                    "no machine has",
		"deadline: 36h":                        "add work",
		"work: 1h\ndeadline: Friday":           "is a date",
		"work: 30h\ntimeout: 24h":              "before its work",
		"gpu: none\ncapacity: flex":            "flex is for machines with GPUs",
		"gpu: H200":                            "choose from H200:8",
		"gpu: B200:1g.23gb":                    "slices only the H100",
		"gpu: H200:8\ncapacity: on-demand":     "sells H200:8 as spot or flex only; add spot, or add H100:8 to gpu",
		"gpu: B200:8\nwork: 1h\ndeadline: 75m": "a VM 16m to start",
		"gpu: B200:8\nwork: 1h\ndeadline: 2h\ncapacity: [spot, on-demand]": "does not sell B200:8 on demand; add H100:8 to gpu",
		"gpu: L4\nregions: europe-west9":                                   "choose from",
		"work: 1h\ndeadline: 2h\ncapacity: [spot, on-demand]":              "does not sell H100:1 on demand; choose H100:8",
	} {
		_, err := parse("run: x\n"+keys, spec.Flags{})
		assert.ErrorContains(t, err, want, keys)
	}
}

func TestTheNearestChoiceWorks(t *testing.T) {
	nearest := regexp.MustCompile(`(?:least is|cheapest is|raise it to) ([^,\s]+)`)
	for keys, tooLittle := range map[string]string{
		"max_price: ":                    "1",
		"regions: us-central1\nbudget: ": "1",
		"work: 24h\ndeadline: ":          "24h",
		"gpu: H100:8\ncapacity: [spot, on-demand]\nwork: 1h\ndeadline: 2h\nmax_price: ": "40",
	} {
		_, err := parse("run: x\n"+keys+tooLittle, spec.Flags{})
		require.Error(t, err, keys)
		found := nearest.FindStringSubmatch(err.Error())
		require.NotNil(t, found, err.Error())
		valid(t, "run: x\n"+keys+found[1])
	}
}

func TestAMachineWithoutAPriceIsNeverTakenForFree(t *testing.T) {
	market := placement.NewMarket("us-east4", "asia-northeast1")
	check := func(keys string) error {
		_, err := spec.Parse([]byte("run: x\n"+keys), spec.Options{Market: market})
		return err
	}
	require.ErrorContains(t, check("gpu: H200:8"), "no price is known for a3-ultragpu-8g as spot in us-east4")
	require.ErrorContains(t, check("gpu: H200:8\nbudget: 1\nmax_price: 1"), "no price is known")
	require.NoError(t, check("gpu: [H200:8, H100:8]"))
	assert.True(t, valid(t, "run: x\ngpu: H200:8").DependsOnPrices(market))

	market.Prices.Spot = map[string]float64{"a3-ultragpu-8g/us-east4": 45, "g4-standard-48/asia-northeast1": 2}
	require.NoError(t, check("gpu: H200:8"))
	require.ErrorContains(t, check("gpu: H200:8\nmax_price: 40"), "the cheapest is $45")
	require.ErrorContains(t, check("gpu: H200:8\ncapacity: flex"), `{"machine_type": "a3-ultragpu-8g", "capacity": "flex"`)
	require.ErrorContains(t, check("gpu: rtx-pro-6000\nregions: asia-northeast1\nwork: 1h\ndeadline: 2h\ncapacity: [spot, on-demand]"),
		"no price is known for g4-standard-48 as on-demand")

	market.Rates = []placement.Rate{{Machine: "a3-ultragpu-8g", Capacity: placement.Flex, USDPerHour: 50}}
	assert.NoError(t, check("gpu: H200:8\ncapacity: flex"))
}

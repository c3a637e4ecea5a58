package deploy

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/internal/core/admission"
)

func TestAMisspeltCapIsRefused(t *testing.T) {
	limit := admission.Limit{GPUs: 8, MonthlyUSD: 100}
	whole, err := json.Marshal(admission.Caps{Limit: limit, Label: "client", LabelRequired: true, Each: limit, Values: map[string]admission.Limit{"acme": limit}})
	require.NoError(t, err)
	require.NoError(t, checkCaps(whole))
	require.NoError(t, checkCaps(nil))
	for caps, want := range map[string]string{
		`{"GPUs": 8}`:                          `caps has no key "GPUs"`,
		`{"each": {"monthly": 1}}`:             `caps.each has no key "monthly"`,
		`{"values": {"acme": {"label": "x"}}}`: `caps.values.acme has no key "label"`,
	} {
		assert.ErrorContains(t, checkCaps(json.RawMessage(caps)), want)
	}
}

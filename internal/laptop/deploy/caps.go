package deploy

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"mayfly.dev/mayfly/internal/core/spec"
)

// checkCaps refuses a key that the variable's type lacks. Terraform would drop it in silence, and the limit with it.
func checkCaps(value json.RawMessage) error {
	var problems spec.Problems
	check := func(where string, object json.RawMessage, others ...string) {
		known := append([]string{"gpus", "monthly_usd"}, others...)
		for _, key := range slices.Sorted(maps.Keys(fieldsOf(object))) {
			if !slices.Contains(known, key) {
				problems = append(problems, spec.Problem{Flag: "--var", Message: fmt.Sprintf("%s has no key %q; %s", where, key, spec.Suggest(key, known))})
			}
		}
	}
	caps := fieldsOf(value)
	check("caps", value, "label", "label_required", "each", "values")
	check("caps.each", caps["each"])
	values := fieldsOf(caps["values"])
	for _, name := range slices.Sorted(maps.Keys(values)) {
		check("caps.values."+name, values[name])
	}
	if len(problems) == 0 {
		return nil
	}
	return problems
}

func fieldsOf(object json.RawMessage) (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(object, &fields) // Terraform reports a value of the wrong type.
	return fields
}

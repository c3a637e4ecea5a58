package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Command spells the gcloud command that asks for a limit. The verb is "create", or "update" with a request's ID.
func (q Quota) Command(project, verb string, limit Limit) string {
	command := fmt.Sprintf("gcloud quotas preferences %s --project %s --service %s --quota-id %s", verb, project, Service, q.ID())
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(q.Dimensions())) {
		pairs = append(pairs, name+"="+q.Dimensions()[name])
	}
	if len(pairs) > 0 {
		command += " --dimensions " + strings.Join(pairs, ",")
	}
	return fmt.Sprintf("%s --preferred-value %s --email YOUR_EMAIL --justification '%s'", command, limit, Justification)
}

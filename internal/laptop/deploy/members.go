package deploy

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/laptop/badinput"
)

// memberLists are the module's variables that name people.
var memberLists = []string{"viewers", "submitters", "operators"}

var (
	// placeholder matches the domains that are reserved for examples, such as the manual's.
	placeholder = regexp.MustCompile(`(?i)[@:.]example\.(com|net|org)$`)
	// unknownMember is IAM's refusal of a grant.
	unknownMember = regexp.MustCompile(`(?i)(?:user|group|domain|service account) (\S+) does not exist`)
)

func (v Variables) members(list string) (members []string) {
	_ = json.Unmarshal(v[list], &members) // Terraform reports a value of the wrong type.
	return members
}

// checkMembers refuses an address that was pasted from the manual. Google would only at the end of the apply.
func checkMembers(variables Variables) error {
	for _, list := range memberLists {
		for _, member := range variables.members(list) {
			if placeholder.MatchString(member) {
				return badinput.Errorf("--var %s: %s is only an example; name your own group, or leave the variable out", list, member)
			}
		}
	}
	return nil
}

// withoutUnknownMembers drops whom an apply failed on from the lists, or every later deploy would fail alike.
func withoutUnknownMembers(variables Variables, failure error) (kept Variables, dropped []string) {
	refusals := unknownMember.FindAllStringSubmatch(failure.Error(), -1)
	isUnknown := func(member string) bool {
		_, address, _ := strings.Cut(member, ":")
		return slices.ContainsFunc(refusals, func(refusal []string) bool { return strings.EqualFold(refusal[1], address) })
	}
	kept = maps.Clone(variables)
	for _, list := range memberLists {
		known := []string{}
		for _, member := range variables.members(list) {
			if isUnknown(member) {
				dropped = append(dropped, member)
			} else {
				known = append(known, member)
			}
		}
		if len(known) < len(variables.members(list)) {
			kept.Set(list, known)
		}
	}
	return kept, dropped
}

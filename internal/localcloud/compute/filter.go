package compute

import (
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// termPattern reads one term: a field, an operator and a value, with or without quotes and parentheses.
var termPattern = regexp.MustCompile(`^\s*(?:AND\s+)?\(?\s*([\w.-]+)\s*(!=|=|:|\seq\s|\sne\s)\s*(?:"([^"]*)"|'([^']*)'|([^\s()]+))\s*\)?`)

// parseFilter reads terms joined by AND. As in Compute, comparisons and regular expressions cannot be mixed.
func parseFilter(filter string) (func(proto.Message) bool, error) {
	invalid := rest.Invalid("Invalid value for field 'filter': '%s'. Invalid list filter expression.", filter)
	var terms []func(proto.Message) bool
	styles := map[bool]bool{}
	for remaining := filter; strings.TrimSpace(remaining) != ""; {
		parts := termPattern.FindStringSubmatch(remaining)
		if parts == nil {
			return nil, invalid
		}
		remaining = remaining[len(parts[0]):]
		field, operator, pattern := parts[1], strings.TrimSpace(parts[2]), parts[3]+parts[4]+parts[5]
		isRegexp := operator == "eq" || operator == "ne"
		styles[isRegexp] = true
		if operator == ":" && pattern == "*" {
			pattern = ".+"
		} else if !isRegexp {
			pattern = regexp.QuoteMeta(pattern)
		}
		whole, err := regexp.Compile("^(?:" + pattern + ")$")
		if err != nil || len(styles) > 1 {
			return nil, invalid
		}
		wanted := operator != "!=" && operator != "ne"
		matches := whole.MatchString
		if suffix, ok := strings.CutPrefix(pattern, ".*"); ok && regexp.QuoteMeta(suffix) == suffix {
			// A VM's history is asked for so, of every operation. Under load the expression would take most of the cloud's time.
			matches = func(text string) bool { return strings.HasSuffix(text, suffix) }
		}
		terms = append(terms, func(m proto.Message) bool { return matches(fieldText(m.ProtoReflect(), field)) == wanted })
	}
	return func(m proto.Message) bool {
		for _, term := range terms {
			if !term(m) {
				return false
			}
		}
		return true
	}, nil
}

// fieldText follows a path such as labels.client or scheduling.provisioningModel.
func fieldText(m protoreflect.Message, path string) string {
	name, below, _ := strings.Cut(path, ".")
	field := m.Descriptor().Fields().ByJSONName(name)
	if field == nil || field.IsList() || !m.Has(field) {
		return ""
	}
	switch value := m.Get(field); {
	case field.IsMap():
		if entry := value.Map().Get(protoreflect.ValueOfString(below).MapKey()); entry.IsValid() {
			return entry.String()
		}
		return ""
	case field.Message() != nil:
		return fieldText(value.Message(), below)
	case field.Enum() != nil:
		return string(field.Enum().Values().ByNumber(value.Enum()).Name())
	default:
		return value.String()
	}
}

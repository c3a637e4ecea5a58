package deploy

import (
	"path"
	"regexp"
	"strings"

	"mayfly.dev/mayfly/internal/core/protocol"
)

// The provider forgets a resource whose creation it was waiting for when it is interrupted, and the
// next apply then fails on the name. Google's refusal says which resource it is, and Terraform's where it belongs.
var (
	alreadyExists = regexp.MustCompile(`(?i)already exists`)
	blamedAddress = regexp.MustCompile(`(?m)^\s*with (\S+),$`)
	// Most APIs give the resource's full name. Pub/Sub gives its last part, and Logging a sink's.
	existingName = regexp.MustCompile(`(projects/[\w./-]*\w)|\(resource=([\w-]+)\)|Sink ([\w-]+)`)
)

// strays returns imports for the resources that an apply failed to create because they exist. Only
// one that bears this deployment's name is taken for its own.
func (s *Site) strays(failure error) []importBlock {
	var imports []importBlock
	prefix := protocol.ResourcePrefix(s.Name)
	for diagnostic := range strings.SplitSeq(failure.Error(), "\nError: ") {
		address, name := blamedAddress.FindStringSubmatch(diagnostic), existingName.FindStringSubmatch(diagnostic)
		if !alreadyExists.MatchString(diagnostic) || address == nil || name == nil {
			continue
		}
		id := name[1] + name[2]
		if name[3] != "" {
			id = path.Join("projects", s.Project, "sinks", name[3])
		}
		if strings.HasPrefix(path.Base(id)+"-", prefix+"-") {
			imports = append(imports, importBlock{To: address[1], ID: id})
		}
	}
	return imports
}

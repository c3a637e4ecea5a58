package image

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/cloud/provider/gce/builder"
)

// longestBuild covers the two hours after which Compute deletes a build's VM, and the wait for the image.
const longestBuild = 3 * time.Hour

func (b Builder) find(ctx context.Context) (*builder.Client, []builder.Resource, error) {
	client, err := builder.NewClient(ctx, b.Site.Access, b.Site.Project)
	if err != nil {
		return nil, nil, err
	}
	found, err := client.Find(ctx)
	return client, found, err
}

// Clean removes the VM, the disk and the network of every build, also of one that is under way, and says which.
func (b Builder) Clean(ctx context.Context) error {
	client, found, err := b.find(ctx)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		b.Say("No image build has left anything.")
		return nil
	}
	b.Say("Removing:%s", listOf(found))
	return client.Remove(ctx, found)
}

// Tidy is for a command that may follow a killed build. It removes what is too old for any build to use. Anything newer
// may be a colleague's, so it asks isKilled, and otherwise says what there is. It reports whether something stays.
// A caller who may not look is told nothing, as this is never what they came for.
func (b Builder) Tidy(ctx context.Context, isKilled func(question string) bool) (stays bool) {
	client, found, err := b.find(ctx)
	if err != nil || len(found) == 0 {
		return false
	}
	b.Say("An image build that was killed, or is still under way, has these, which bill:%s", listOf(found))
	if mayBeInUse(found) && !isKilled("Remove them? Say no if someone is building an image now.") {
		b.Say("Unless someone is building an image now, remove them with \"%s\".", b.cleanCommand())
		return true
	}
	b.Say("Removing them.")
	b.removeOrSay(ctx, client, found)
	return false
}

func mayBeInUse(resources []builder.Resource) bool {
	return slices.ContainsFunc(resources, func(r builder.Resource) bool { return time.Since(r.Created) < longestBuild })
}

func listOf(resources []builder.Resource) string {
	var list strings.Builder
	for _, r := range resources {
		fmt.Fprintf(&list, "\n  %s, made %s ago", r, time.Since(r.Created).Round(time.Second))
	}
	return list.String()
}

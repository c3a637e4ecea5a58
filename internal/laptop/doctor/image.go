package doctor

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/laptop/image"
)

var imageReference = regexp.MustCompile(`(?:projects/([^/]+)/)?global/images/(family/)?([^/]+)$`)

func (e *exam) image(ctx context.Context) Finding {
	if e.deployment == nil {
		return e.judgeImage(ctx, "global/images/family/mayfly")
	}
	var templates []string
	for _, byRegion := range []map[string]map[string]string{e.deployment.Templates, e.deployment.GroupTemplates} {
		for _, byFamily := range byRegion {
			templates = slices.AppendSeq(templates, maps.Values(byFamily))
		}
	}
	slices.Sort(templates)
	type reading struct {
		images []string
		err    error
	}
	readings := each(templates, func(name string) (r reading) {
		r.images, r.err = e.google.compute.SourceImages(ctx, name)
		return r
	})

	var parts []Finding
	var references []string
	for i, r := range readings {
		switch {
		case cloudapi.StatusOf(r.err) == http.StatusNotFound:
			parts = append(parts, failed(fmt.Sprintf("the instance template %s is gone", templates[i]), e.redeploy()))
		case r.err != nil:
			// The others would say the same, once for each template.
			return combine(append(parts, e.couldNotLook(r.err, "roles/compute.viewer")))
		}
		for _, reference := range r.images {
			references = appendNew(references, reference)
		}
	}
	for _, reference := range references {
		parts = append(parts, e.judgeImage(ctx, reference))
	}
	return combine(parts)
}

func (e *exam) judgeImage(ctx context.Context, reference string) Finding {
	parts := imageReference.FindStringSubmatch(reference)
	if parts == nil {
		return skipped(fmt.Sprintf("cannot tell which image %q is", reference))
	}
	project, isFamily, name := parts[1], parts[2] != "", parts[3]
	if project == "" {
		project = e.project
	}
	image, err := e.google.compute.Image(ctx, project, name, isFamily)
	fix := e.buildImage()
	if project != e.project || !isFamily || name != "mayfly" {
		fix += "\n" + e.redeploy("--var image=null")
	}
	switch state := image.Deprecation; {
	case cloudapi.StatusOf(err) == http.StatusNotFound:
		return failed(fmt.Sprintf("project %s has no image %s%s", project, parts[2], name), fix)
	case err != nil:
		return e.couldNotLook(err, "roles/compute.viewer")
	case state == "OBSOLETE" || state == "DELETED":
		return failed(fmt.Sprintf("%s is marked %s", image.Name, state), fix)
	case image.Status != "READY":
		return failed(fmt.Sprintf("%s is %s, not READY", image.Name, image.Status), fix)
	default:
		return passed("%s is ready", image.Name)
	}
}

func (e *exam) buildImage() string {
	zone := "ZONE"
	if len(e.Regions) > 0 {
		zone = image.ZoneIn(e.Regions[0])
	}
	return fmt.Sprintf("mayfly image build --project %s --zone %s", e.project, zone)
}

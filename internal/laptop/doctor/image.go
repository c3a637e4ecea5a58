package doctor

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/core/placement"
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
		template *computepb.InstanceTemplate
		err      error
	}
	readings := each(templates, func(name string) (r reading) {
		r.template, r.err = e.google.templates.Get(ctx, &computepb.GetInstanceTemplateRequest{Project: e.project, InstanceTemplate: name})
		return r
	})

	var parts []Finding
	var references []string
	for i, r := range readings {
		switch {
		case statusOf(r.err) == http.StatusNotFound:
			parts = append(parts, failed(fmt.Sprintf("the instance template %s is gone", templates[i]), e.redeploy()))
		case r.err != nil:
			// The others would say the same, once for each template.
			return combine(append(parts, e.couldNotLook(r.err, "roles/compute.viewer")))
		}
		for _, disk := range r.template.GetProperties().GetDisks() {
			references = appendNew(references, disk.GetInitializeParams().GetSourceImage())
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
	var image *computepb.Image
	var err error
	if isFamily {
		image, err = e.google.images.GetFromFamily(ctx, &computepb.GetFromFamilyImageRequest{Project: project, Family: name})
	} else {
		image, err = e.google.images.Get(ctx, &computepb.GetImageRequest{Project: project, Image: name})
	}
	fix := e.buildImage()
	if project != e.project || !isFamily || name != "mayfly" {
		fix += "\n" + e.redeploy("--var image=null")
	}
	switch state := image.GetDeprecated().GetState(); {
	case statusOf(err) == http.StatusNotFound:
		return failed(fmt.Sprintf("project %s has no image %s%s", project, parts[2], name), fix)
	case err != nil:
		return e.couldNotLook(err, "roles/compute.viewer")
	case state == "OBSOLETE" || state == "DELETED":
		return failed(fmt.Sprintf("%s is marked %s", image.GetName(), state), fix)
	case image.GetStatus() != "READY":
		return failed(fmt.Sprintf("%s is %s, not READY", image.GetName(), image.GetStatus()), fix)
	default:
		return passed("%s is ready", image.GetName())
	}
}

// buildImage names a zone that exists: not every region has one that ends in -a.
func (e *exam) buildImage() string {
	zone := "ZONE"
	for _, machine := range placement.Builtin().Machines {
		if len(e.Regions) > 0 && len(machine.Regions[e.Regions[0]].Zones) > 0 {
			zone = machine.Regions[e.Regions[0]].Zones[0]
			break
		}
	}
	return fmt.Sprintf("mayfly image build --project %s --zone %s", e.project, zone)
}

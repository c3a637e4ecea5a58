// Package inspect reads what a project needs of Compute Engine before a VM can be created: quotas, templates and images.
// Errors are Google's own, so that a caller can tell a missing thing from a missing permission.
package inspect

import (
	"cmp"
	"context"
	"errors"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

// Client reads one project.
type Client struct {
	project   string
	projects  *compute.ProjectsClient
	regions   *compute.RegionsClient
	images    *compute.ImagesClient
	templates *compute.InstanceTemplatesClient
}

// NewClient connects to Compute.
func NewClient(ctx context.Context, access cloudapi.Access, project string) (*Client, error) {
	c := &Client{project: project}
	opts := access.Options("")
	var errs [4]error
	c.projects, errs[0] = compute.NewProjectsRESTClient(ctx, opts...)
	c.regions, errs[1] = compute.NewRegionsRESTClient(ctx, opts...)
	c.images, errs[2] = compute.NewImagesRESTClient(ctx, opts...)
	c.templates, errs[3] = compute.NewInstanceTemplatesRESTClient(ctx, opts...)
	return c, cmp.Or(errs[:]...)
}

// Quotas holds limits by the name of their metric. A negative one is no limit.
type Quotas map[string]float64

func quotasOf(listed []*computepb.Quota) Quotas {
	quotas := Quotas{}
	for _, quota := range listed {
		quotas[quota.GetMetric()] = quota.GetLimit()
	}
	return quotas
}

// GlobalQuotas returns those that hold for all regions together.
func (c *Client) GlobalQuotas(ctx context.Context) (Quotas, error) {
	project, err := c.projects.Get(ctx, &computepb.GetProjectRequest{Project: c.project})
	return quotasOf(project.GetQuotas()), err
}

// Region is a region's name and quotas. Compute leaves out those that have further dimensions.
type Region struct {
	Name   string
	Quotas Quotas
}

// Region reads one.
func (c *Client) Region(ctx context.Context, name string) (Region, error) {
	region, err := c.regions.Get(ctx, &computepb.GetRegionRequest{Project: c.project, Region: name})
	if warning := region.GetQuotaStatusWarning(); warning != nil {
		return Region{}, errors.New(warning.GetMessage())
	}
	return Region{Name: name, Quotas: quotasOf(region.GetQuotas())}, err
}

// SourceImages returns the reference to the image of each disk of an instance template. It is empty for a blank disk.
func (c *Client) SourceImages(ctx context.Context, name string) (references []string, err error) {
	template, err := c.templates.Get(ctx, &computepb.GetInstanceTemplateRequest{Project: c.project, InstanceTemplate: name})
	for _, disk := range template.GetProperties().GetDisks() {
		references = append(references, disk.GetInitializeParams().GetSourceImage())
	}
	return references, err
}

// Image says whether VMs can boot from an image.
type Image struct{ Name, Status, Deprecation string }

// Image reads an image of any project, or the newest of a family.
func (c *Client) Image(ctx context.Context, project, name string, isFamily bool) (Image, error) {
	var image *computepb.Image
	var err error
	if isFamily {
		image, err = c.images.GetFromFamily(ctx, &computepb.GetFromFamilyImageRequest{Project: project, Family: name})
	} else {
		image, err = c.images.Get(ctx, &computepb.GetImageRequest{Project: project, Image: name})
	}
	return Image{Name: image.GetName(), Status: image.GetStatus(), Deprecation: image.GetDeprecated().GetState()}, err
}

package deploy

import (
	"context"
	"regexp"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/profile"
	"mayfly.dev/mayfly/internal/localcloud"
)

// DefaultName is the name of a deployment that is given none.
const DefaultName = "main"

var (
	projectPattern = regexp.MustCompile(`^[a-z][a-z0-9-]{4,28}[a-z0-9]$`)
	// A service account's ID, mayfly-NAME-controller, holds 30 characters.
	namePattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,10}[a-z0-9])?$`)
)

// ValidProject reports whether Google Cloud would take a text for a project's ID.
func ValidProject(id string) bool { return projectPattern.MatchString(id) }

// SignIn reaches the site of a deployment, which need not exist yet. That is on Google Cloud,
// unless the local cloud is chosen. There the user signs in as the project's owner.
func SignIn(ctx context.Context, target profile.Target, project, name string) (*Site, error) {
	if !namePattern.MatchString(name) || name == profile.LocalName {
		return nil, badinput.Errorf("--name: use up to 12 lower-case letters, digits and dashes, starting with a letter, and not %q",
			profile.LocalName)
	}
	if target.IsLocal() {
		return signInLocally(ctx, target, project, name)
	}
	if !ValidProject(project) {
		return nil, badinput.Errorf("--project needs a project's ID, such as acme-gpu; \"gcloud projects list\" shows them")
	}
	site, err := NewSite(ctx, cloudapi.Access{}, project, name)
	return site, profile.WithSignInAdvice(err)
}

func signInLocally(ctx context.Context, target profile.Target, project, name string) (*Site, error) {
	only := localcloud.Deployment().Project
	if project != "" && project != only {
		return nil, badinput.Errorf("the local cloud is chosen, and its only project is %s; for Google Cloud, drop --local and unset %s",
			only, profile.Variable)
	}
	// "mayfly local env" may have named the cloud of another home, as a colleague's would be.
	cloud := localcloud.Client{Endpoint: target.Env.Get("MAYFLY_LOCAL_ENDPOINT"), Token: target.Env.Get("MAYFLY_LOCAL_TOKEN")}
	if cloud.Endpoint == "" {
		var err error
		if cloud, err = target.StartLocal(ctx); err != nil {
			return nil, err
		}
	}
	site, err := NewSite(ctx, cloudapi.WithToken(cloud.Endpoint, cloud.Token), only, name)
	site.localCloud = &cloud
	return site, err
}

// Profile returns the way to the site's deployment, for a user who plays a role in it.
func (s *Site) Profile(ctx context.Context, role profile.Role) (profile.Profile, error) {
	deployment, err := s.Deployment(ctx)
	p := profile.Profile{Deployment: deployment, ProjectNumber: s.owner.KnownNumber()}
	if s.localCloud != nil {
		p.Endpoint, p.Token = s.localCloud.Endpoint, role.Token(*s.localCloud, p.Name)
	}
	return p, err
}

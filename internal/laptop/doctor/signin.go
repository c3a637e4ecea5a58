package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/laptop/profile"
)

// SignInError is a finding for SignedOut. Any other trouble in reaching a site leaves nothing to examine.
type SignInError struct{ error }

// SignInToProject makes the subject a deployment that is named by its project, and need not exist yet.
func (s *Subject) SignInToProject(ctx context.Context, target profile.Target, project, name string) (err error) {
	s.Site, err = deploy.SignIn(ctx, target, project, name)
	if err != nil && !target.IsLocal() && !badinput.Is(err) {
		// Any further line is advice, and the finding has its own.
		message, _, _ := strings.Cut(err.Error(), "\n")
		return SignInError{errors.New(message)}
	}
	return err
}

// SignInByProfile makes the subject the deployment of the chosen profile.
func (s *Subject) SignInByProfile(ctx context.Context, target profile.Target) error {
	p, err := target.Profile()
	if err != nil {
		return fmt.Errorf("%w\nBefore a deployment exists: mayfly doctor --project PROJECT", err)
	}
	s.Profile = &p.Deployment
	access := p.Access()
	if target.IsLocal() || p.Endpoint != "" {
		// The local cloud lets only its owner look at the project.
		owner := target
		owner.Local = true
		site, err := deploy.SignIn(ctx, owner, "", deploy.DefaultName)
		if err != nil {
			return err
		}
		if target.IsLocal() || site.Access.Endpoint == p.Endpoint {
			access = site.Access
		}
	}
	if s.Site, err = deploy.NewSite(ctx, access, p.Project, p.Name); err != nil {
		return SignInError{err}
	}
	return nil
}

package cli

import (
	"bufio"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/localcloud"
)

// siteOptions name a deployment for the commands that come before, or outlast, its profile.
type siteOptions struct {
	project, name string
}

var (
	projectPattern = regexp.MustCompile(`^[a-z][a-z0-9-]{4,28}[a-z0-9]$`)
	// A service account's ID, mayfly-NAME-controller, holds 30 characters.
	namePattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,10}[a-z0-9])?$`)
)

func (o *siteOptions) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.project, "project", "", "the Google Cloud project's `ID`")
	cmd.Flags().StringVar(&o.name, "name", "main", "the deployment's name; a project can hold several")
}

// site signs in to Google Cloud or, with --local, to the local cloud, which it then returns too.
func (a *app) site(ctx context.Context, o siteOptions) (*deploy.Site, *localcloud.Client, error) {
	localProject := localcloud.Deployment().Project
	switch {
	case !namePattern.MatchString(o.name) || o.name == localProfile:
		return nil, nil, badInput("--name: use up to 12 lower-case letters, digits and dashes, starting with a letter, and not %q", localProfile)
	case a.isLocal() && o.project != "" && o.project != localProject:
		return nil, nil, badInput("the local cloud is chosen, and its only project is %s; for Google Cloud, drop --local and unset %s", localProject, profileVariable)
	case !a.isLocal() && !projectPattern.MatchString(o.project):
		return nil, nil, badInput("--project needs a project's ID, such as acme-gpu; \"gcloud projects list\" shows them")
	case !a.isLocal():
		site, err := deploy.NewSite(ctx, cloudapi.Access{}, o.project, o.name)
		return site, nil, withSignInAdvice(err)
	}
	// "local env" may have named the cloud of another home, as a colleague's would be.
	cloud := localcloud.Client{Endpoint: a.env.Get("MAYFLY_LOCAL_ENDPOINT"), Token: a.env.Get("MAYFLY_LOCAL_TOKEN")}
	if cloud.Endpoint == "" {
		var err error
		if cloud, _, err = a.localUp(ctx); err != nil {
			return nil, nil, err
		}
	}
	site, err := deploy.NewSite(ctx, cloudapi.WithToken(cloud.Endpoint, cloud.Token), localProject, o.name)
	return site, &cloud, err
}

func withSignInAdvice(err error) error {
	if err != nil && strings.Contains(err.Error(), "credentials") {
		return fmt.Errorf("%w\nSign in with \"gcloud auth application-default login\"", err)
	}
	return err
}

// checkCanAsk fails at the start, and not after minutes of planning.
func (a *app) checkCanAsk(yes bool) error {
	if !yes && !isTerminal(a.stdin) {
		return badInput("there is no terminal to ask on; add --yes to go ahead without asking")
	}
	return nil
}

// ask puts a question to the terminal. Only "yes" or "y" is a yes.
func (a *app) ask(ctx context.Context, question string) bool {
	fmt.Fprintf(a.stderr, "\n%s [yes/no] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // No answer is a no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case said := <-answer:
		return said == "yes" || said == "y"
	case <-ctx.Done():
		return false
	}
}

func (a *app) confirm(ctx context.Context, yes bool, question string) func() error {
	return func() error {
		if yes || a.ask(ctx, question) {
			return nil
		}
		return badInput("stopped; the deployment is as it was")
	}
}

package deploy

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/serviceusage/v1"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
)

const (
	// enableLimit bounds the operation, which takes a minute or two with Compute in it.
	enableLimit = 10 * time.Minute
	// spreadLimit is how long an enabled API may go on saying that it is off.
	spreadLimit = 5 * time.Minute
)

// serviceUsage is enabled in every new project.
func (s *Site) serviceUsage(ctx context.Context) (*serviceusage.Service, error) {
	access, err := s.Access.ForProject(ctx, s.Project)
	if err != nil {
		return nil, err
	}
	return serviceusage.NewService(ctx, access.Options("/")...)
}

// DisabledAPIs returns those of some APIs that are off.
func (s *Site) DisabledAPIs(ctx context.Context, apis []string) ([]string, error) {
	usage, err := s.serviceUsage(ctx)
	if err != nil {
		return nil, err
	}
	off := slices.Clone(apis)
	list := usage.Services.List("projects/"+s.Project).Filter("state:ENABLED").PageSize(200).Fields("services/name", "nextPageToken")
	err = list.Pages(ctx, func(page *serviceusage.ListServicesResponse) error {
		for _, service := range page.Services {
			off = slices.DeleteFunc(off, func(api string) bool { return api == path.Base(service.Name) })
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return off, nil
}

// EnableAPIs turns some on, and waits until Google reports them so.
func (s *Site) EnableAPIs(ctx context.Context, apis []string) error {
	ctx, cancel := context.WithTimeout(ctx, enableLimit)
	defer cancel()
	usage, err := s.serviceUsage(ctx)
	if err != nil {
		return err
	}
	batch := &serviceusage.BatchEnableServicesRequest{ServiceIds: apis}
	op, err := usage.Services.BatchEnable("projects/"+s.Project, batch).Context(ctx).Do()
	pauses := gax.Backoff{Initial: 100 * time.Millisecond, Max: 5 * time.Second}
	for err == nil && !op.Done {
		if err = gax.Sleep(ctx, pauses.Pause()); err == nil {
			op, err = usage.Operations.Get(op.Name).Context(ctx).Do()
		}
	}
	var refusal string
	switch {
	case err != nil:
		refusal = cloudapi.MessageOf(err)
	case op.Error != nil:
		refusal = op.Error.Message
	default:
		return nil
	}
	if strings.Contains(refusal, "Billing") {
		refusal += "\nLink an account:\n" + s.LinkBilling()
	}
	return fmt.Errorf("enable the APIs: %s", refusal)
}

// AwaitAPIs has the site's calls, for the next minutes, wait for an API that is enabled and yet says that it is off.
func (s *Site) AwaitAPIs() { s.Access = s.Access.AwaitingAPIs(spreadLimit) }

// LinkBilling returns the commands that give the project a billing account.
func (s *Site) LinkBilling() string {
	return fmt.Sprintf("gcloud billing accounts list\ngcloud billing projects link %s --billing-account ACCOUNT_ID", s.Project)
}

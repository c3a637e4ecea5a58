// Package ownership tells whether a bucket belongs to a project. Its name proves nothing: all of Google's customers
// take their names from one stock, and anyone can make a bucket under one that is free, or has become free.
package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/pubsub/v1"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/protocol"
)

const callTimeout = 20 * time.Second

// The ways in which a check fails, besides store.ErrNotFound and trouble in reaching Google.
var (
	ErrForeign = errors.New("belongs to another project")
	// ErrUnproven is a bucket whose owner the caller may not ask for. A stranger can arrange that too.
	ErrUnproven = errors.New("may belong to another project")
)

// Project checks buckets against one project.
type Project struct {
	id      string
	access  cloudapi.Access
	storage *store.Client
	number  atomic.Int64
	// lookingUp lets checks that run at once share one look at the number.
	lookingUp sync.Mutex
}

// New connects. number is the project's, or zero to have it looked up when it is needed.
func New(ctx context.Context, access cloudapi.Access, id string, number int64) (*Project, error) {
	storage, err := store.NewStreamingClient(ctx, access)
	p := &Project{id: id, access: access, storage: storage}
	p.number.Store(number)
	return p, err
}

// KnownNumber is the project's number, or zero if no check has found it. An ID never passes to another number.
func (p *Project) KnownNumber() int64 { return p.number.Load() }

func (p *Project) findNumber(ctx context.Context) (int64, error) {
	p.lookingUp.Lock()
	defer p.lookingUp.Unlock()
	if known := p.KnownNumber(); known != 0 {
		return known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	access, err := p.access.ForProject(ctx, p.id)
	if err != nil {
		return 0, err
	}
	manager, err := cloudresourcemanager.NewService(ctx, access.Options("/")...)
	if err != nil {
		return 0, err
	}
	project, err := manager.Projects.Get(p.id).Context(ctx).Do()
	if err != nil {
		return 0, err
	}
	p.number.Store(project.ProjectNumber)
	return project.ProjectNumber, nil
}

// Check passes only a bucket that exists and is the project's.
func (p *Project) Check(ctx context.Context, bucket string) error {
	owner, err := p.storage.Bucket(bucket).Owner(ctx)
	switch {
	case errors.Is(err, store.ErrDenied):
		return fmt.Errorf("gs://%s %w than %s: you lack storage.buckets.get on it", bucket, ErrUnproven, p.id)
	case err != nil:
		return err
	}
	number, err := p.findNumber(ctx)
	switch {
	case cloudapi.IsForbidden(err):
		return fmt.Errorf("gs://%s %w than %s, whose number you may not read: %s", bucket, ErrUnproven, p.id, cloudapi.MessageOf(err))
	case err != nil:
		return fmt.Errorf("read the number of project %s: %w", p.id, err)
	case owner != number:
		return fmt.Errorf("gs://%s %w (number %d) than %s (number %d), so Mayfly will not use it", bucket, ErrForeign, owner, p.id, number)
	default:
		return nil
	}
}

// CheckDeployment checks both buckets at once, for someone who uses a deployment.
func (p *Project) CheckDeployment(ctx context.Context, d protocol.Deployment) error {
	buckets := []string{d.ControlBucket, d.DataBucket}
	errs := make([]error, len(buckets))
	var checks sync.WaitGroup
	checks.Go(func() { _, _ = p.findNumber(ctx) }) // Beside the other calls. A check that needs it meets any error again.
	for i, bucket := range buckets {
		checks.Go(func() { errs[i] = p.Check(ctx, bucket) })
	}
	checks.Wait()
	for i, err := range errs {
		if errors.Is(err, store.ErrNotFound) {
			return missing(buckets[i])
		}
		if err != nil && !errors.Is(err, ErrUnproven) {
			return err
		}
	}
	unproven := cmp.Or(errs...)
	if unproven == nil || p.maySubmit(ctx, d) {
		return nil
	}
	return fmt.Errorf("%w\nAsk an operator to add you to the deployment's submitters or viewers, with this release's \"mayfly deploy\"", unproven)
}

// missing names a bucket that does not exist.
type missing string

func (m missing) Error() string {
	return fmt.Sprintf("gs://%s does not exist, so the deployment has been removed", string(m))
}

func (missing) Unwrap() error { return store.ErrNotFound }

// maySubmit is the proof of someone who may not ask who owns the buckets. Nobody outside the project can make a topic in
// it, and a destroy removes the topic with the buckets. So while the topic stands, their names have not become free.
func (p *Project) maySubmit(ctx context.Context, d protocol.Deployment) bool {
	const publish = "pubsub.topics.publish"
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	access, err := p.access.ForProject(ctx, p.id)
	if err != nil {
		return false
	}
	service, err := pubsub.NewService(ctx, access.Options("/")...)
	if err != nil {
		return false
	}
	topic := fmt.Sprintf("projects/%s/topics/%s", p.id, d.SubmitTopic)
	asked := &pubsub.TestIamPermissionsRequest{Permissions: []string{publish}}
	held, err := service.Projects.Topics.TestIamPermissions(topic, asked).Context(ctx).Do()
	return err == nil && slices.Contains(held.Permissions, publish)
}

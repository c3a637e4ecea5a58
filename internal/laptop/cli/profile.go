package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/localcloud"
)

const (
	homeVariable    = "MAYFLY_HOME"
	profileVariable = "MAYFLY_PROFILE"
	localProfile    = "local"
)

// home is where profiles and the local cloud's state are kept.
func (a *app) home() (string, error) {
	if dir := a.env.Get(homeVariable); dir != "" {
		return filepath.Abs(a.env.Path(dir))
	}
	dir, err := a.env.UserHome()
	if err != nil {
		return "", fmt.Errorf("set %s to a folder for Mayfly's files: %w", homeVariable, err)
	}
	return filepath.Join(dir, ".mayfly"), nil
}

func (a *app) isLocal() bool { return a.local || a.env.Get(profileVariable) == localProfile }

// command spells a command so that it reaches the same cloud as this one.
func (a *app) command(format string, args ...any) string {
	line := "mayfly " + fmt.Sprintf(format, args...)
	if a.local {
		line += " --local"
	}
	return line
}

// profile is a deployment and the way to it. Without an endpoint that is Google Cloud, with
// Application Default Credentials, and the file holds nothing secret.
type profile struct {
	protocol.Deployment
	Endpoint string `json:"endpoint,omitzero"`
	Token    string `json:"token,omitzero"`
	// file is the name under which it is saved.
	file string
}

func (p profile) access() cloudapi.Access {
	if p.Endpoint == "" {
		return cloudapi.Access{}
	}
	return cloudapi.WithToken(p.Endpoint, p.Token)
}

func (a *app) profilePath(name string) (string, error) {
	dir, err := a.home()
	return filepath.Join(dir, "profiles", name+".json"), err
}

func (a *app) loadProfile(name string) (profile, error) {
	p := profile{file: name}
	path, err := a.profilePath(name)
	if err != nil {
		return p, err
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return p, fmt.Errorf("%s is %q, but there is no %s; \"mayfly connect\" makes it", profileVariable, name, path)
	}
	if err == nil {
		err = json.Unmarshal(data, &p)
	}
	if err = cmp.Or(err, p.Validate()); err != nil {
		return p, fmt.Errorf("read the profile %s: %w", path, err)
	}
	return p, nil
}

// save returns the profile's name: the deployment's, unless that is taken by one in another project.
func (a *app) save(p profile) (string, error) {
	name := p.Name
	if other, err := a.loadProfile(name); err == nil && other.Project != p.Project {
		name = p.Project + "-" + p.Name
	}
	path, pathErr := a.profilePath(name)
	data, err := protocol.Encode(p)
	if err := errors.Join(pathErr, err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return "", err
	}
	return name, os.WriteFile(path, data, 0o600)
}

func (a *app) hasProfile() bool { return a.isLocal() || a.env.Get(profileVariable) != "" }

// profile finds where jobs go, without connecting. It never guesses: one choice costs money, and the other runs commands here.
func (a *app) profile() (profile, error) {
	switch name := a.env.Get(profileVariable); {
	case a.isLocal():
		return profile{Deployment: localcloud.Deployment()}, nil
	case name != "":
		return a.loadProfile(name)
	default:
		return profile{}, fmt.Errorf(`no profile is chosen, so it is not clear which cloud you mean. Either:
  add --local, or set %[1]s=local, for the free local cloud on this machine; or
  set %[1]s=NAME for a deployment on Google Cloud, after "mayfly deploy" or "mayfly connect"`, profileVariable)
	}
}

// connect reaches the chosen deployment, starting the local cloud if that is the choice.
func (a *app) connect(ctx context.Context) (*client.Client, error) {
	return a.connectAs(ctx, localcloud.Client.SubmitterToken)
}

// connectAsOperator differs only on the local cloud.
func (a *app) connectAsOperator(ctx context.Context) (*client.Client, error) {
	return a.connectAs(ctx, localcloud.Client.OperatorToken)
}

// localToken chooses the part that the user plays on the local cloud.
type localToken func(cloud localcloud.Client, deployment string) string

func (a *app) connectAs(ctx context.Context, token localToken) (*client.Client, error) {
	p, err := a.profile()
	if err != nil {
		return nil, err
	}
	if a.isLocal() {
		cloud, _, err := a.localUp(ctx)
		if err != nil {
			return nil, err
		}
		p.Endpoint, p.Token = cloud.Endpoint, token(cloud, p.Name)
	}
	c, err := client.New(ctx, p.access(), p.Deployment)
	return c, withSignInAdvice(err)
}

// connectFor checks a job's ID before it becomes part of an object's name.
func (a *app) connectFor(ctx context.Context, id string) (*client.Client, error) {
	if !spec.ValidReference(id) {
		return nil, badInput("%q cannot be a job's ID; \"%s\" shows the jobs", id, a.command("list"))
	}
	return a.connect(ctx)
}

package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"
)

// interruptGrace is how long Terraform may take, after Ctrl-C, to finish its calls, save the state and free the lock.
const interruptGrace = 10 * time.Minute

// providerPins narrow the module's ranges to the versions that it is tested with. A workspace keeps no lock file.
const providerPins = `terraform {
  required_providers {
    google = { source = "hashicorp/google", version = "7.33.0" }
    time   = { source = "hashicorp/time", version = "0.14.0" }
  }
}
`

// bucketAddress is where a bucket, "control" or "data", is in the module.
func bucketAddress(role string) string { return "module.storage.google_storage_bucket." + role }

// workspace is a temporary copy of the module, tied to a site's remote state. Nothing in it need be kept.
type workspace struct {
	*tfexec.Terraform
	top string
	// buckets are the addresses of the buckets that exist.
	buckets []string
}

// rootFiles is what makes the module a root. Terraform reads JSON as well as HCL, and here no name can break out of a string.
type rootFiles struct {
	Terraform struct {
		Backend struct {
			GCS struct {
				Bucket string `json:"bucket"`
				Prefix string `json:"prefix"`
			} `json:"gcs"`
		} `json:"backend"`
	} `json:"terraform"`
	Provider struct {
		Google struct {
			Project string `json:"project"`
			// These two name the quota project. Without one, some APIs refuse a person, and the others must be enabled
			// in the project that a service account comes from.
			NamesQuotaProject bool   `json:"user_project_override"`
			QuotaProject      string `json:"billing_project"`
		} `json:"google"`
	} `json:"provider"`
	Import []importBlock `json:"import,omitempty"`
}

type importBlock struct {
	To string `json:"to"`
	ID string `json:"id"`
}

// open prepares a workspace. build puts the source zip and the agent in a folder.
func (s *Site) open(ctx context.Context, variables Variables, adopted []importBlock, build func(dir string) error) (w *workspace, err error) {
	program, err := findTerraform()
	if err != nil {
		return nil, err
	}
	top, err := unpack()
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(top))
		}
	}()
	if err != nil {
		return nil, err
	}
	w = &workspace{top: top}
	dir := filepath.Join(top, "terraform")
	variables = maps.Clone(variables)
	variables.Set("project_id", s.Project)
	variables.Set("name", s.Name)
	// Relative, or the temporary folder's name would show as a change in every plan.
	variables.Set("agent_binary", "bundle/"+AgentBinary)
	if s.IsLocal() {
		dir = filepath.Join(dir, "local")
		variables.Set("endpoint", s.Access.Endpoint)
	} else {
		variables.Set("source_zip", "bundle/"+SourceZip)
	}
	root, err := s.root(ctx, w)
	if err != nil {
		return nil, err
	}
	root.Import = append(root.Import, adopted...)
	if err := errors.Join(
		checkNames(dir, variables),
		checkCaps(variables["caps"]),
		writeJSON(filepath.Join(dir, "root.tf.json"), root),
		writeJSON(filepath.Join(dir, "terraform.tfvars.json"), variables),
		os.WriteFile(filepath.Join(dir, "pins_override.tf"), []byte(providerPins), 0o600),
	); err != nil {
		return nil, err
	}
	if err := build(filepath.Join(dir, "bundle")); err != nil {
		return nil, err
	}
	if w.Terraform, err = tfexec.NewTerraform(dir, program); err != nil {
		return nil, err
	}
	env, err := s.environment()
	if err := errors.Join(err, w.SetEnv(env), w.SetWaitDelay(interruptGrace)); err != nil {
		return nil, err
	}
	return w, explain(w.Init(ctx))
}

// root adopts the project's buckets, as destroy leaves them behind with their data. One that is in the state already is
// not affected. Terraform itself would import a bucket of any project.
func (s *Site) root(ctx context.Context, w *workspace) (rootFiles, error) {
	var root rootFiles
	root.Terraform.Backend.GCS.Bucket, root.Terraform.Backend.GCS.Prefix = s.StateBucket(), s.Name
	google := &root.Provider.Google
	google.Project, google.QuotaProject, google.NamesQuotaProject = s.Project, s.Project, true
	for _, role := range bucketRoles {
		exists, err := s.hasBucket(ctx, s.bucket(role).Name())
		if err != nil {
			return root, err
		}
		if exists {
			w.buckets = append(w.buckets, bucketAddress(role))
			root.Import = append(root.Import, importBlock{To: bucketAddress(role), ID: s.Project + "/" + s.bucket(role).Name()})
		}
	}
	return root, nil
}

func (s *Site) environment() (map[string]string, error) {
	env := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	if !s.IsLocal() {
		return tfexec.CleanEnv(env), nil
	}
	token, err := s.Access.Tokens.Token()
	if err != nil {
		return nil, err
	}
	endpoint := s.Access.Endpoint
	host := strings.TrimPrefix(endpoint, "http://")
	maps.Copy(env, map[string]string{
		"GOOGLE_OAUTH_ACCESS_TOKEN":      token.AccessToken,
		"GOOGLE_STORAGE_CUSTOM_ENDPOINT": endpoint + "/storage/v1/",
		"GOOGLE_COMPUTE_CUSTOM_ENDPOINT": endpoint + "/compute/v1/",
		"GOOGLE_PUBSUB_CUSTOM_ENDPOINT":  endpoint + "/v1/",
		"GCE_METADATA_HOST":              host, "GCE_METADATA_IP": host, "GCE_METADATA_ROOT": host,
		"CHECKPOINT_DISABLE": "1",
		// The provider asks Google who it is, and retries for ever unless refused. Providers are still downloaded directly.
		"HTTPS_PROXY": endpoint, "NO_PROXY": ".terraform.io,.hashicorp.com,.opentofu.org,github.com,.githubusercontent.com",
	})
	return tfexec.CleanEnv(env), nil
}

// showing passes Terraform's output on while work runs.
func (w *workspace) showing(out io.Writer, work func() error) error {
	w.SetStdout(out)
	defer w.SetStdout(io.Discard)
	return explain(work())
}

func (w *workspace) close() { _ = os.RemoveAll(w.top) } // It is in the temporary folder.

func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode %s: %w", filepath.Base(path), err)
	}
	return os.WriteFile(path, data, 0o600)
}

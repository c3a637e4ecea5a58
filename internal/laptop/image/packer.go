package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"mayfly.dev/mayfly/internal/laptop/deploy"
	"mayfly.dev/mayfly/internal/system"
)

// interruptGrace is how long Packer may take, after Ctrl-C, to delete its VM.
const interruptGrace = 10 * time.Minute

// Recipe holds the variables of the Packer template.
type Recipe struct {
	Project string `json:"project_id"`
	Zone    string `json:"zone"`
	// Subnetwork is one that the user keeps for builds. Without it Build finds or makes one.
	Subnetwork string   `json:"subnetwork,omitzero"`
	Prepull    []string `json:"prepull_images,omitempty"`
	VM         string   `json:"vm_name"`
	OSLogin    bool     `json:"use_os_login,omitzero"`
}

// CheckPrograms fails unless Packer and gcloud are installed.
func CheckPrograms() error {
	_, packerErr := deploy.FindProgram("Packer: https://developer.hashicorp.com/packer/install", "packer")
	_, gcloudErr := deploy.FindProgram("the Google Cloud CLI, through which Packer reaches the build VM", "gcloud")
	return errors.Join(packerErr, gcloudErr)
}

// CheckTunnel fails unless gcloud is signed in. Packer's tunnel to the VM is a gcloud command, which ignores the
// credentials of "gcloud auth application-default login" unless the variable names a file of them.
func CheckTunnel(ctx context.Context) error {
	hasFile := os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") != ""
	if hasFile || exec.CommandContext(ctx, "gcloud", "auth", "print-access-token").Run() == nil {
		return nil
	}
	return errors.New(`gcloud is not signed in, and the image build needs it; run "gcloud auth login --update-adc"`)
}

// RunPacker bakes a new image of the family mayfly, on a subnetwork that exists.
func RunPacker(ctx context.Context, recipe Recipe, output io.Writer) error {
	top, err := os.MkdirTemp("", "mayfly-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(top)
	dir := filepath.Join(top, "images")
	variables, err := json.Marshal(recipe)
	if err := errors.Join(err, deploy.Unpack(top)); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "mayfly.auto.pkrvars.json"), variables, 0o600); err != nil {
		return err
	}
	for _, step := range []string{"init", "build"} {
		cmd := exec.CommandContext(ctx, "packer", step, ".")
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
		// One interrupt, from us alone, lets Packer delete its VM. A second, from the terminal, would not.
		system.InterruptOnce(cmd)
		if cmd.WaitDelay = interruptGrace; os.Getenv("NO_COLOR") != "" {
			cmd.Env = append(os.Environ(), "PACKER_NO_COLOR=1")
		}
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("packer %s: %w; runbooks/first-deployment.md lists the usual causes", step, err)
		}
	}
	return nil
}

package deploy

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"mayfly.dev/mayfly/internal/system"
)

// Image holds the variables of the Packer template.
type Image struct {
	Project    string   `json:"project_id"`
	Zone       string   `json:"zone"`
	Subnetwork string   `json:"subnetwork,omitzero"`
	Prepull    []string `json:"prepull_images,omitempty"`
}

// BuildImage bakes a new image of the family mayfly.
func BuildImage(ctx context.Context, image Image, output io.Writer) error {
	packer, err := findProgram("Packer: https://developer.hashicorp.com/packer/install", "packer")
	if err != nil {
		return err
	}
	if _, err := findProgram("the Google Cloud CLI, through which Packer reaches the build VM", "gcloud"); err != nil {
		return err
	}
	top, err := unpack()
	defer os.RemoveAll(top)
	if err != nil {
		return err
	}
	dir := filepath.Join(top, "images")
	if err := writeJSON(filepath.Join(dir, "mayfly.auto.pkrvars.json"), image); err != nil {
		return err
	}
	for _, step := range []string{"init", "build"} {
		cmd := exec.CommandContext(ctx, packer, step, ".")
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
		// One interrupt, from us alone, lets Packer delete its VM. A second, from the terminal, would not.
		system.InterruptOnce(cmd)
		if cmd.WaitDelay = interruptGrace; os.Getenv("NO_COLOR") != "" {
			cmd.Env = append(os.Environ(), "PACKER_NO_COLOR=1")
		}
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("packer %s: %w", step, err)
		}
	}
	return nil
}

//go:build vm && linux

package vm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/harness"
	"mayfly.dev/mayfly/test/sample"
)

// What is built stays in these folders, until one of the files that it is made from changes.
var (
	debian = cached{filepath.Join(sample.Root(), ".vm", "debian"), []string{"test/vm/guest/install-debian.sh", "images/provision/tools.sh"}}
	image  = cached{filepath.Join(sample.Root(), ".vm", "image"), []string{"test/vm/guest", "images", "test/vm/registry_test.go"}}
)

// cached is a folder that is built from inputs, which are files and folders of the repository.
type cached struct {
	dir    string
	inputs []string
}

func (c cached) path(name string) string { return filepath.Join(c.dir, name) }

// refresh empties the folder and calls build, unless that has succeeded with the inputs as they are.
func (c cached) refresh(build func() error) error {
	sum, err := c.sumInputs()
	if built, _ := os.ReadFile(c.path("inputs.sha256")); err != nil || string(built) == sum {
		return err
	}
	log.Printf("building %s, which takes minutes", c.dir)
	if err := errors.Join(os.RemoveAll(c.dir), os.MkdirAll(c.dir, 0o755)); err != nil {
		return err
	}
	if err := build(); err != nil {
		return err
	}
	return os.WriteFile(c.path("inputs.sha256"), []byte(sum), 0o644)
}

func (c cached) sumInputs() (string, error) {
	repository, sum := os.DirFS(sample.Root()), sha256.New()
	for _, input := range c.inputs {
		err := fs.WalkDir(repository, input, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(repository, path)
			fmt.Fprintf(sum, "%s %d\n%s", path, len(content), content)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

func runScript(name string, args ...string) error {
	output, err := exec.Command(filepath.Join(sample.Root(), "test", "vm", "guest", name), args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}

func installDebian() error {
	return debian.refresh(func() error { return runScript("install-debian.sh", debian.path("root.tar")) })
}

// imageFailed spares the later tests a build that has failed.
var imageFailed bool

// buildImage does Packer's work: it boots the disk once, and runs the provisioning scripts on it.
func buildImage(t *testing.T) {
	require.False(t, imageFailed, "the image could not be built")
	imageFailed = true
	require.NoError(t, image.refresh(func() error {
		if err := runScript("make-disk.sh", debian.path("root.tar"), image.dir); err != nil {
			return err
		}
		registry := startRegistry(t, func(string) bool { return false })
		defer registry.Close()
		ctx, cancel := context.WithTimeout(t.Context(), harness.Limit)
		defer cancel()
		// The build VM has no account, so its metadata server is a closed port.
		environment := []string{"GCE_METADATA_HOST=127.0.0.1:1", "PREPULL_IMAGES=" + prepulledImage}
		cmd := qemu(ctx, boot{Image: image.dir, Unit: "provision.service", Environment: environment, KeepsWrites: true})
		console, err := os.Create(image.path("console.log"))
		require.NoError(t, err)
		defer console.Close()
		cmd.Stdout, cmd.Stderr = console, console
		require.NoError(t, cmd.Run(), "see %s", console.Name())
		printed, err := os.ReadFile(console.Name())
		require.True(t, bytes.Contains(printed, []byte("provisioning succeeded")), "provisioning failed; see %s", console.Name())
		return err
	}))
	imageFailed = false
}

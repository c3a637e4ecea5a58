package deploy

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// CheckPrograms names each program that a deploy needs and cannot find.
func CheckPrograms() error {
	_, err := findTerraform()
	if shippedAgent() != nil {
		return err
	}
	_, goErr := findGo()
	return errors.Join(err, goErr)
}

func findTerraform() (string, error) {
	return FindProgram("Terraform or OpenTofu, 1.9 or later", "terraform", "tofu")
}

func findGo() (string, error) {
	return FindProgram("Go, to build the agent (https://go.dev/dl), or keep the mayfly-agent of a release's archive beside its mayfly", "go")
}

// FindProgram returns the first of the programs that is installed.
func FindProgram(install string, names ...string) (string, error) {
	for _, name := range names {
		if found, err := exec.LookPath(name); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("%s is not on the PATH; install %s", strings.Join(names, " or "), install)
}

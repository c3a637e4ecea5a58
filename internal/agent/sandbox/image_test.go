package sandbox

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestImageNamesAreQualifiedAsDockerWould(t *testing.T) {
	for name, want := range map[string]string{
		"python:3.12": "docker.io/library/python:3.12", "pytorch/pytorch": "docker.io/pytorch/pytorch",
		"ghcr.io/acme/train:1": "ghcr.io/acme/train:1", "localhost/job": "localhost/job", "registry:5000/job": "registry:5000/job",
	} {
		assert.Equal(t, want, qualified(name))
	}
}

func TestEachEngineIsToldItsGPUs(t *testing.T) {
	assert.Equal(t, []string{"--gpus", `"device=2,3"`}, engine("docker").gpuArguments("2,3"))
	assert.Equal(t, []string{"--gpus", "all"}, engine("docker").gpuArguments(""))
	assert.Equal(t, []string{"--device", "nvidia.com/gpu=2", "--device", "nvidia.com/gpu=3"}, engine("podman").gpuArguments("2,3"))
}

//go:build tools

package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mayfly.dev/mayfly/test/sample"
)

// documentedBuilderFields were each found in the documentation and the configuration struct of
// github.com/hashicorp/packer-plugin-googlecompute. Packer's syntax check accepts any name, so
// look a field up there before adding it here.
var documentedBuilderFields = strings.Fields(`
	project_id zone source_image source_image_project_id
	instance_name machine_type disk_type disk_size labels max_run_duration_in_seconds instance_termination_action
	disable_default_service_account service_account_email scopes
	subnetwork omit_external_ip use_internal_ip use_iap use_os_login
	ssh_username ssh_timeout ssh_clear_authorized_keys
	image_name image_family image_description image_guest_os_features state_timeout`)

var (
	packerDir     = filepath.Join(sample.Root(), "images")
	packerBuilder = regexp.MustCompile(`(?ms)^source "googlecompute" "mayfly" \{\n(.*?)^\}`)
)

func runPacker(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.Command("packer", args...)
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1", "PACKER_CONFIG_DIR="+t.TempDir())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
}

func readPackerFile(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(packerDir, name))
	require.NoError(t, err)
	return string(data)
}

// packerBuilderFields maps each field of the builder to its expression.
func packerBuilderFields(t *testing.T) map[string]string {
	builder := packerBuilder.FindStringSubmatch(readPackerFile(t, "mayfly.pkr.hcl"))
	require.NotNil(t, builder)
	fields := map[string]string{}
	for _, field := range regexp.MustCompile(`(?m)^  (\w+) +[={] ?(.*)$`).FindAllStringSubmatch(builder[1], -1) {
		fields[field[1]] = field[2]
	}
	return fields
}

func TestPackerTemplateIsWellFormed(t *testing.T) {
	t.Parallel()
	runPacker(t, "fmt", "-check", "-diff", packerDir)
	runPacker(t, "validate", "-syntax-only", packerDir)
}

func TestPackerBuilderUsesOnlyDocumentedFields(t *testing.T) {
	t.Parallel()
	for name := range packerBuilderFields(t) {
		assert.Contains(t, documentedBuilderFields, name)
	}
}

func TestPackerBuildsWhatTheDeploymentExpects(t *testing.T) {
	t.Parallel()
	fields := packerBuilderFields(t)
	assert.Subset(t, fields, map[string]string{
		"image_family": `"mayfly"`, "disk_size": "100", "use_iap": "true", "omit_external_ip": "true", "use_internal_ip": "true",
	})
	assert.Contains(t, fields["image_guest_os_features"], `"GVNIC"`)
}

// A full validation needs the plugin. With Packer's own null builder in its place, it still checks
// the provisioners' fields, the files that they name, and every expression.
func TestPackerValidatesAllButThePlugin(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(packerDir)))
	template := packerBuilder.ReplaceAllString(readPackerFile(t, "mayfly.pkr.hcl"), "locals {\n$1}\nsource \"null\" \"mayfly\" {\ncommunicator = \"none\"\n}")
	template = strings.ReplaceAll(template, "source.googlecompute.", "source.null.")
	// The builder's fields have become locals, so this one would name itself.
	template = regexp.MustCompile(`(?m)^  source_image +=.*$`).ReplaceAllString(template, "")
	versions := regexp.MustCompile(`(?ms)^  required_plugins \{.*?^  \}`).ReplaceAllString(readPackerFile(t, "versions.pkr.hcl"), "")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "mayfly.pkr.hcl"), []byte(template), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "versions.pkr.hcl"), []byte(versions), 0o644))

	runPacker(t, "validate", "-var", "project_id=acme", "-var", "zone=us-central1-a", "-var", `prepull_images=["a:1", "b:2"]`, dir)
}

func TestPackerPinsAreDocumented(t *testing.T) {
	t.Parallel()
	page := readPackerFile(t, "../docs/image.md")
	pins := regexp.MustCompile(`(?m)^ +(?:source_image|\w+_VERSION) += "(.*)"$`).FindAllStringSubmatch(readPackerFile(t, "versions.pkr.hcl"), -1)
	require.NotEmpty(t, pins)
	for _, pin := range pins {
		assert.Contains(t, page, "`"+pin[1]+"`")
	}
}

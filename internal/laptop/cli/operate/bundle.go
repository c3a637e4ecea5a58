package operate

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/cli/app"
	"mayfly.dev/mayfly/internal/laptop/cli/flags"
	"mayfly.dev/mayfly/internal/laptop/deploy"
)

func bundleCommand(a *app.App) *cobra.Command {
	var withModule bool
	cmd := &cobra.Command{
		Use:     "bundle DIR",
		Short:   "Build the two files that the Terraform module needs",
		Long:    "Build the functions' source zip and the agent, for using the Terraform module without this CLI.",
		Example: "  mayfly bundle ./bundle\n  mayfly bundle --module ./vendor/mayfly",
		Args:    flags.Takes("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if withModule {
				if err := deploy.Unpack(a.Env.Path(args[0])); err != nil {
					return badinput.Errorf("%v; give --module a new folder", err)
				}
			}
			if err := deploy.Bundle(cmd.Context(), a.Env.Path(args[0])); err != nil {
				return err
			}
			files := struct {
				SourceZip   string `json:"source_zip"`
				AgentBinary string `json:"agent_binary"`
			}{filepath.Join(args[0], deploy.SourceZip), filepath.Join(args[0], deploy.AgentBinary)}
			if a.JSON {
				return a.PrintJSON(files)
			}
			a.Print("%s\n%s", files.SourceZip, files.AgentBinary)
			return nil
		},
	}
	cmd.Flags().BoolVar(&withModule, "module", false, "also write the module to DIR/terraform, with the catalog that it reads, and the image template to DIR/images")
	return cmd
}

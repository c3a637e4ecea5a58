package cli

import (
	"context"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/internal/localcloud/guest"
)

func (a *app) gpuCommand() *cobra.Command {
	var asked localcloud.Steering
	cmd := &cobra.Command{
		Use:   "gpu ID STATE...",
		Short: "Set what a job's simulated GPUs show",
		Long: `Set what the simulated GPUs of a job's VM show, whatever the job does. They start busy.
A STATE is busy, idle, missing, lost, busy=PERCENT, memory=GB or xid=CODE.`,
		Example: "  mayfly local gpu train-1 idle\n  mayfly local gpu train-1 busy=18 memory=14\n  mayfly local gpu train-1 xid=48 --index 3",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return takes("ID", "STATE")(cmd, args)
			}
			asked.JobID, asked.Words = args[0], args[1:]
			return guest.CheckSteering(asked.Words)
		},
		RunE: a.onLocal(func(ctx context.Context, cloud localcloud.Client, _ []string) error {
			done, err := cloud.Steer(ctx, asked)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(done)
			default:
				a.say("Set the GPUs of %s.", done.VM)
				return nil
			}
		}),
	}
	cmd.Flags().IntVar(&asked.Node, "node", 0, "the VM's rank `N` in the job or, in an array, its lane")
	cmd.Flags().IntVar(&asked.GPU, "index", guest.EveryGPU, "only the GPU with the index `N`; -1 is all")
	return cmd
}

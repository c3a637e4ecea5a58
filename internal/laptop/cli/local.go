package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"mayfly.dev/mayfly/internal/core/admission"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/client"
	"mayfly.dev/mayfly/internal/localcloud"
	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/guest"
)

const (
	// agentCommand makes the CLI act as the agent, so that one binary is the whole local cloud.
	agentCommand = "agent"
	// agentVariable names a mayfly-agent for local VMs to run in its place.
	agentVariable = "MAYFLY_LOCAL_AGENT"
)

func (a *app) localHome() (localcloud.Home, error) {
	dir, err := a.home()
	return localcloud.Home(filepath.Join(dir, "local")), err
}

// localUp reaches the local cloud, and reports whether it had to be started.
func (a *app) localUp(ctx context.Context) (localcloud.Client, bool, error) {
	dir, homeErr := a.localHome()
	self, selfErr := a.self()
	// With this set, Google's Storage client would send no token.
	if err := errors.Join(homeErr, selfErr, os.Unsetenv("STORAGE_EMULATOR_HOST")); err != nil {
		return localcloud.Client{}, false, err
	}
	cloud, started, err := dir.Up(ctx, []string{self, "local", "serve", string(dir)}, a.env.Without("STORAGE_EMULATOR_HOST"))
	if started && err == nil {
		a.say("Started the local cloud at %s; \"mayfly local down\" stops it.", cloud.Endpoint)
	}
	return cloud, started, err
}

// withLocalCloud uses the local cloud, and stops it again if it had to be started.
func (a *app) withLocalCloud(ctx context.Context, use func(localcloud.Client, *client.Client) error) (err error) {
	a.local = true
	quiet := *a
	quiet.stderr = io.Discard
	cloud, started, err := quiet.localUp(ctx)
	if err != nil {
		return err
	}
	if started {
		dir, _ := a.localHome() // It has just been found.
		defer func() {
			_, downErr := dir.Down(context.WithoutCancel(ctx))
			err = errors.Join(err, downErr)
		}()
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	return use(cloud, c)
}

// onLocal makes a command's body from a function of the running local cloud.
func (a *app) onLocal(run func(ctx context.Context, cloud localcloud.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cloud, _, err := a.localUp(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), cloud, args)
	}
}

func (a *app) localCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "local",
		Short: "Control the local cloud",
		Long: `Control the local cloud: Google Cloud's APIs on loopback, with VMs that are processes on this machine.
It needs no account, Docker or GPU. Its jobs run as you, and see your programs and files.`,
		Example: "  mayfly local preempt train-1 --notice 30s\n  mayfly local fault stockout us-central1-a",
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.upCommand(), a.downCommand(), a.envCommand(), a.preemptCommand(), a.gpuCommand(), a.faultCommand(), a.secretCommand(), a.serveCommand(), superviseCommand(), gcsfuseCommand(), nvidiaSMICommand())
	return cmd
}

func (a *app) upCommand() *cobra.Command {
	var sweep, capacityWait, stopGrace, createTimeout, bootTimeout, silenceTimeout, stallLimit, groupWait, dependencyWait durationFlag
	var caps capsFlag
	cmd := &cobra.Command{
		Use:     "up",
		Short:   "Start the local cloud, or change its settings",
		Example: "  mayfly local up --sweep 0s     let events alone drive the jobs\n  mayfly local up --caps '{gpus: 16, label: client, each: {gpus: 8}}'",
		Args:    takes(),
		RunE: a.onLocal(func(ctx context.Context, cloud localcloud.Client, _ []string) error {
			status, err := cloud.Change(ctx, localcloud.Settings{
				Sweep: sweep.value, CapacityWait: capacityWait.value, StopGrace: stopGrace.value,
				CreateTimeout: createTimeout.value, BootTimeout: bootTimeout.value, SilenceTimeout: silenceTimeout.value,
				StallLimit: stallLimit.value, GroupWait: groupWait.value, DependencyWait: dependencyWait.value, Caps: caps.value,
			})
			if err != nil {
				return err
			}
			return a.printLocal(status)
		}),
	}
	cmd.Flags().Var(&sweep, "sweep", fmt.Sprintf("how often the sweep runs; 0s turns it off (default %s)", localcloud.DefaultSweep))
	cmd.Flags().Var(&capacityWait, "capacity-wait", "how long a job looks for a VM before it fails (default as on Google Cloud)")
	cmd.Flags().Var(&stopGrace, "stop-grace", "the time from SIGTERM to SIGKILL on a cancel or a timeout (default as on Google Cloud)")
	cmd.Flags().Var(&createTimeout, "create-timeout", "how long Compute may take to create a VM (default as on Google Cloud)")
	cmd.Flags().Var(&bootTimeout, "boot-timeout", "how long a VM may run before its agent reports (default as on Google Cloud)")
	cmd.Flags().Var(&silenceTimeout, "silence-timeout", "how long an agent, which beats every 15s, may be silent (default as on Google Cloud)")
	cmd.Flags().Var(&stallLimit, "stall-limit", "how much work preemptions may take from a job that saves no new checkpoint (default as on Google Cloud)")
	cmd.Flags().Var(&groupWait, "group-wait", "how long a group's first VM waits for the rest (default as on Google Cloud)")
	cmd.Flags().Var(&dependencyWait, "dependency-wait", fmt.Sprintf("how long a job waits for an unknown one in its after (default %s)", spec.Duration(localcloud.DefaultDependencyWait)))
	cmd.Flags().Var(&caps, "caps", "the caps, with the keys of the Terraform variable; {} removes them")
	return cmd
}

// capsFlag reads caps as YAML or JSON. Its value is nil until it is given.
type capsFlag struct{ value *admission.Caps }

func (*capsFlag) Type() string   { return "YAML" }
func (*capsFlag) String() string { return "" }

func (c *capsFlag) Set(given string) error {
	var document any
	if err := yaml.Unmarshal([]byte(given), &document); err != nil {
		return err
	}
	text, err := json.Marshal(document)
	if err != nil {
		return errors.New("each key must be text")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	c.value = &admission.Caps{}
	err = decoder.Decode(c.value)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		err = errors.New("write them as in {gpus: 16, monthly_usd: 5000, label: client, each: {gpus: 8}}, with whole numbers of GPUs")
	}
	return cmp.Or(err, c.value.Validate())
}

func (a *app) printLocal(status localcloud.Status) error {
	if a.json {
		return a.printJSON(status)
	}
	sweep, faults := "off", []string{"none"}
	if *status.Sweep > 0 {
		sweep = "every " + status.Sweep.String()
	}
	for i, f := range status.Faults {
		faults = append(faults[:i], strings.TrimSpace(string(f.Kind)+" "+f.Argument))
	}
	caps, err := json.Marshal(status.Caps)
	if string(caps) == "{}" || status.Caps == nil {
		caps = []byte("none")
	}
	return cmp.Or(err, a.printTable([][]string{{"Local cloud", status.Endpoint}, {"Sweep", sweep}, {"Caps", string(caps)}, {"Faults", strings.Join(faults, ", ")}}))
}

func (a *app) downCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Stop the local cloud and its VMs",
		Long:    "Stop the local cloud and cut its VMs' power. Jobs are kept, and go on from their checkpoints when it is up again.",
		Example: "  mayfly local down",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := a.localHome()
			if err != nil {
				return err
			}
			wasRunning, err := dir.Down(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(struct {
					WasRunning bool `json:"was_running"`
				}{wasRunning})
			case wasRunning:
				a.say("The local cloud is down. Its jobs are kept in %s.", dir)
			default:
				a.say("The local cloud was not running.")
			}
			return nil
		},
	}
}

func (a *app) envCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "env",
		Short:   "Print the variables that point gcloud and curl at the local cloud",
		Example: "  eval \"$(mayfly local env)\"\n  gcloud pubsub topics publish \"$MAYFLY_SUBMIT_TOPIC\" --message 'run: echo hello'",
		Args:    takes(),
		RunE: a.onLocal(func(_ context.Context, cloud localcloud.Client, _ []string) error {
			dir, err := a.localHome()
			if err != nil {
				return err
			}
			variables := map[string]string{}
			for _, variable := range dir.Env(cloud) {
				name, value, _ := strings.Cut(variable, "=")
				if variables[name] = value; !a.json {
					fmt.Fprintf(a.stdout, "export %s=%s\n", name, shellQuote(value))
				}
			}
			if a.json {
				return a.printJSON(variables)
			}
			return nil
		}),
	}
}

func shellQuote(value string) string {
	if strings.Trim(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:") == "" {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}

func (a *app) preemptCommand() *cobra.Command {
	var notice durationFlag
	var node int
	cmd := &cobra.Command{
		Use:     "preempt ID",
		Short:   "Take a job's Spot VM away",
		Example: "  mayfly local preempt train-1 --notice 30s\n  mayfly local preempt train-1 --notice 0s     a power cut",
		Args:    takes("ID"),
		RunE: a.onLocal(func(ctx context.Context, cloud localcloud.Client, args []string) error {
			done, err := cloud.Preempt(ctx, localcloud.Preemption{JobID: args[0], Node: node, Notice: notice.value})
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(done)
			}
			a.say("Preempted %s.", done.VM)
			return nil
		}),
	}
	cmd.Flags().Var(&notice, "notice", "the warning that the VM gets; 0s is a power cut (default the VM's own, 2m)")
	cmd.Flags().IntVar(&node, "node", 0, "the VM's rank `N` in the job or, in an array, its lane")
	return cmd
}

func (a *app) faultCommand() *cobra.Command {
	help := "Make the local cloud misbehave until the faults are cleared or it is stopped.\n"
	for _, known := range fault.Catalog {
		help += fmt.Sprintf("\n  %-22s %s", string(known.Kind)+" "+known.Argument, known.Effect)
	}
	var asked fault.Fault
	return &cobra.Command{
		Use:     "fault NAME [ARGUMENT]",
		Short:   "Make the local cloud misbehave",
		Long:    help,
		Example: "  mayfly local fault stockout all\n  mayfly local fault clear",
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), func(_ *cobra.Command, args []string) error {
			asked = fault.Fault{Kind: fault.Kind(args[0]), Argument: strings.Join(args[1:], "")}
			return asked.Validate()
		}),
		RunE: a.onLocal(func(ctx context.Context, cloud localcloud.Client, _ []string) error {
			status, err := cloud.Fault(ctx, asked)
			if err != nil {
				return err
			}
			return a.printLocal(status)
		}),
	}
}

func (a *app) secretCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "secret NAME",
		Short:   "Store a secret from stdin in the local Secret Manager",
		Example: "  printf %s \"$HF_TOKEN\" | mayfly local secret hf-token",
		Args:    takes("NAME"),
		RunE: a.onLocal(func(ctx context.Context, cloud localcloud.Client, args []string) error {
			if isTerminal(a.stdin) {
				return badInput("pipe the value in, so that it is not shown: printf %%s \"$VALUE\" | mayfly local secret %s", args[0])
			}
			value, err := io.ReadAll(io.LimitReader(a.stdin, 1<<20))
			if err == nil {
				err = cloud.SetSecret(ctx, args[0], value)
			}
			if err == nil {
				a.say("Stored the secret %s.", args[0])
			}
			return err
		}),
	}
}

// serveCommand is the local cloud's own process.
func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve DIR", Hidden: true, Args: takes("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			self, err := a.self()
			if err != nil {
				return err
			}
			agent := []string{self, agentCommand}
			if own := a.env.Get(agentVariable); own != "" {
				agent = []string{own}
			}
			return localcloud.Home(args[0]).Serve(cmd.Context(), append([]string{self, "local", "supervise"}, agent...))
		},
	}
}

// superviseCommand is a local VM's first process.
func superviseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "supervise AGENT...", Hidden: true, Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return guest.Supervise(args) },
	}
}

// gcsfuseCommand is what a local VM mounts buckets with.
func gcsfuseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "gcsfuse", Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error { return guest.Gcsfuse(cmd.Context(), args) },
	}
}

// nvidiaSMICommand is what a local VM cuts and samples its imaginary GPUs with.
func nvidiaSMICommand() *cobra.Command {
	return &cobra.Command{
		Use: "nvidia-smi", Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return guest.NvidiaSMI(args, cmd.OutOrStdout())
		},
	}
}

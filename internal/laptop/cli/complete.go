package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/show"
	"mayfly.dev/mayfly/internal/core/spec"
)

const (
	// completedJobs is how many of the newest jobs a Tab offers, and completionLimit how long it may look.
	completedJobs   = 100
	completionLimit = 3 * time.Second
)

// addCompletion gives the commands that take a job's ID, and the flag --gpu, their choices.
func (a *app) addCompletion(cmd *cobra.Command) {
	if words := strings.Fields(cmd.Use); len(words) > 1 && slices.Contains([]string{"ID", "[ID]", "ID..."}, words[1]) {
		cmd.ValidArgsFunction = a.completeJob
	}
	if flag := cmd.Flags().Lookup("gpu"); flag != nil && flag.Value.Type() == "string" {
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, completeGPU) // The flag exists, and has no function yet.
	}
	for _, child := range cmd.Commands() {
		a.addCompletion(child)
	}
}

// explainCompletion adds examples to the command that cobra makes.
func explainCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	examples := map[string]string{
		"completion": "  source <(mayfly completion bash)",
		"bash":       "  mayfly completion bash > ~/.local/share/bash-completion/completions/mayfly",
		"zsh":        "  mayfly completion zsh > \"${fpath[1]}/_mayfly\"",
		"fish":       "  mayfly completion fish > ~/.config/fish/completions/mayfly.fish",
		"powershell": "  mayfly completion powershell | Out-String | Invoke-Expression",
	}
	completion, _, _ := root.Find([]string{"completion"}) // It has just been added.
	for _, cmd := range append(slices.Clone(completion.Commands()), completion) {
		cmd.Long, cmd.Example = "", examples[cmd.Name()]
	}
}

// completeJob offers nothing where a command would fail, and never starts the local cloud.
func (a *app) completeJob(cmd *cobra.Command, args []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 && cmd.Name() == "download" {
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	ctx, cancel := context.WithTimeout(cmd.Context(), completionLimit)
	defer cancel()
	if (len(args) > 0 && cmd.Name() != "rm") || (a.isLocal() && !a.localCloudRuns(ctx)) {
		return nil, directive
	}
	c, err := a.connect(ctx)
	if err != nil {
		return nil, directive
	}
	seen := 0
	for status, err := range c.Jobs(ctx) {
		if seen++; seen > completedJobs || ctx.Err() != nil {
			break
		}
		if err == nil && strings.HasPrefix(status.ID, typed) {
			about := fmt.Sprintf("%s %.60s", status.State, show.Plain(status.Name))
			ids = append(ids, cobra.CompletionWithDesc(status.ID, strings.Join(strings.Fields(about), " ")))
		}
	}
	return ids, directive
}

func (a *app) localCloudRuns(ctx context.Context) bool {
	dir, err := a.localHome()
	if err == nil {
		_, err = dir.Connect(ctx)
	}
	return err == nil
}

func completeGPU(*cobra.Command, []string, string) (choices []cobra.Completion, _ cobra.ShellCompDirective) {
	return spec.GPUChoices(placement.Builtin()), cobra.ShellCompDirectiveNoFileComp
}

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
	"mayfly.dev/mayfly/internal/laptop/cli/app"
)

const (
	// completedJobs is how many of the newest jobs a Tab offers, and completionLimit how long it may look.
	completedJobs   = 100
	completionLimit = 3 * time.Second
)

// addCompletion gives the commands that take a job's ID, and the flag --gpu, their choices.
func addCompletion(a *app.App, cmd *cobra.Command) {
	if words := strings.Fields(cmd.Use); len(words) > 1 && slices.Contains([]string{"ID", "[ID]", "ID..."}, words[1]) {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return completeJob(a, cmd, args, typed)
		}
	}
	if flag := cmd.Flags().Lookup("gpu"); flag != nil && flag.Value.Type() == "string" {
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, completeGPU) // The flag exists, and has no function yet.
	}
	for _, child := range cmd.Commands() {
		addCompletion(a, child)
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
func completeJob(a *app.App, cmd *cobra.Command, args []string, typed string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 && cmd.Name() == "download" {
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	ctx, cancel := context.WithTimeout(cmd.Context(), completionLimit)
	defer cancel()
	if (len(args) > 0 && cmd.Name() != "rm") || a.Target().LocalIsDown(ctx) {
		return nil, directive
	}
	c, err := a.Connect(ctx)
	if err != nil {
		return nil, directive
	}
	seen := 0
	for status, err := range c.Jobs(ctx) {
		seen++
		if seen > completedJobs || ctx.Err() != nil {
			break
		}
		if err == nil && strings.HasPrefix(status.ID, typed) {
			about := fmt.Sprintf("%s %.60s", status.State, show.Plain(status.Name))
			ids = append(ids, cobra.CompletionWithDesc(status.ID, strings.Join(strings.Fields(about), " ")))
		}
	}
	return ids, directive
}

func completeGPU(*cobra.Command, []string, string) (choices []cobra.Completion, _ cobra.ShellCompDirective) {
	return spec.GPUChoices(placement.Builtin()), cobra.ShellCompDirectiveNoFileComp
}

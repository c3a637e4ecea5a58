package spec

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// resumeVariable is the one thing that resume_args expand.
var resumeVariable = regexp.MustCompile(`\$(MAYFLY_RESUME_FROM\b|\{MAYFLY_RESUME_FROM\})`)

// chores often end a script, and are never the program that resumes.
var chores = []string{
	":", "cat", "cd", "chmod", "cp", "date", "du", "echo", "exit", "false", "gcloud", "gsutil", "kill", "ln", "ls",
	"mkdir", "mv", "printf", "rm", "rsync", "sleep", "sync", "tar", "touch", "true", "wait",
}

// Resumed returns the command that goes on from a restored checkpoint, given its path as the job sees it.
func (j Job) Resumed(checkpoint string) (Command, error) {
	if len(j.ResumeArgs) == 0 {
		return j.Run, nil
	}
	var args []string
	for _, arg := range j.ResumeArgs {
		args = append(args, resumeVariable.ReplaceAllLiteralString(arg, checkpoint))
	}
	if argv := j.Run.Argv; len(argv) > 0 {
		if shell := path.Base(argv[0]); (shell == "bash" || shell == "sh") && len(argv) > 2 && shellCommandFlag.MatchString(argv[len(argv)-2]) {
			return Command{}, fmt.Errorf("%s would keep them from its script; write run as text", shell)
		}
		return Command{Argv: slices.Concat(argv, args)}, nil
	}
	script, err := takingParameters(j.Run.Script)
	if err != nil {
		return Command{}, fmt.Errorf(`%w; write "$@" in run where they belong`, err)
	}
	return Command{Script: script, Parameters: args}, nil
}

var shellCommandFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)

// takingParameters adds "$@" to a script's last command, unless the script places it itself. It refuses
// to guess: a mistake would show only after a preemption, as a job that starts again from nothing.
func takingParameters(script string) (string, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "run")
	switch {
	case err != nil && strings.Contains(script, `"$@"`):
		return script, nil // The shell may know better than the parser.
	case err != nil:
		return "", fmt.Errorf("the script cannot be read (%w)", err)
	case usesParameters(file):
		return script, nil
	case len(file.Stmts) == 0:
		return "", errors.New("the script has no command")
	}
	last := file.Stmts[len(file.Stmts)-1]
	if chain, ok := last.Cmd.(*syntax.BinaryCmd); ok && chain.Op == syntax.AndStmt && !last.Background {
		last = chain.Y
	}
	call, ok := last.Cmd.(*syntax.CallExpr)
	if !ok || last.Background || len(call.Args) == 0 {
		return "", errors.New("the script does not end in a plain command, but in something like a pipe, a loop or a background job")
	}
	if program := call.Args[0].Lit(); slices.Contains(chores, program) {
		return "", fmt.Errorf("they would go to the script's last command, %s", program)
	}
	end := call.End().Offset()
	return script[:end] + ` "$@"` + script[end:], nil
}

func usesParameters(file *syntax.File) (uses bool) {
	syntax.Walk(file, func(n syntax.Node) bool {
		if expansion, ok := n.(*syntax.ParamExp); ok && expansion.Param != nil {
			uses = uses || expansion.Param.Value == "@" || expansion.Param.Value == "*"
		}
		_, function := n.(*syntax.FuncDecl) // It has parameters of its own.
		return !function
	})
	return uses
}

func (d *decoder) resumeArgs(n *node) {
	if n.kind == textNode && len(strings.Fields(n.text)) > 1 {
		d.fail(n, `%q would be one argument; write a list, such as [--resume, $MAYFLY_RESUME_FROM]`, n.text)
		return
	}
	for _, item := range d.list(n) {
		arg, _ := d.text(item)
		d.job.ResumeArgs = append(d.job.ResumeArgs, arg)
	}
}

func (d *decoder) resumeFrom(n *node) {
	text, ok := d.text(n)
	if ok && !ValidReference(text) {
		d.fail(n, "%q cannot be a job's ID; name the job whose last checkpoint this one starts from", text)
	}
	d.job.ResumeFrom = text
}

package doctor

import (
	"context"
	"slices"
)

// Failures makes only the checks that are named, for a command that is about to run jobs. It returns those that fail.
func Failures(ctx context.Context, subject Subject, names ...string) ([]Finding, error) {
	e := &exam{Subject: subject, project: subject.Site.Project}
	var err error
	if e.google, err = connect(ctx, e.Site.Access, e.project); err != nil {
		return nil, err
	}
	quick, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	e.findDeployment(quick)
	chosen := slices.DeleteFunc(slices.Clone(quickChecks), func(c check) bool { return !slices.Contains(names, c.name) })
	findings := each(chosen, func(c check) Finding { return e.perform(quick, c) })
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.Result != Fail }), ctx.Err()
}

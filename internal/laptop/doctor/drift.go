package doctor

import "context"

func (e *exam) drift(ctx context.Context) Finding {
	settings, err := e.Site.Settings(ctx)
	if err != nil {
		return e.couldNotLook(err, "roles/storage.objectViewer")
	}
	if len(settings) == 0 {
		return skipped(`"mayfly deploy" did not make this deployment, so there is no plan to compare it with`)
	}
	e.Say("Planning with Terraform to look for drift. The first time takes a few minutes.")
	switch drifted, err := e.Site.Drifted(ctx, settings); {
	case err != nil:
		return skipped("could not plan: " + err.Error())
	case drifted:
		return failed("a deploy from this release would change the deployment", e.redeploy())
	default:
		return passed("a deploy from this release would change nothing")
	}
}

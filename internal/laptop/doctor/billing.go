package doctor

import "context"

func (e *exam) billing(ctx context.Context) Finding {
	info, err := e.google.billing.Projects.GetBillingInfo("projects/" + e.project).Context(ctx).Do()
	link := e.Site.LinkBilling()
	switch {
	case err != nil:
		return e.couldNotLook(err, "roles/browser")
	case info.BillingEnabled:
		return passed("%s pays", info.BillingAccountName)
	case info.BillingAccountName != "":
		return failed(info.BillingAccountName+" is closed", link)
	default:
		return failed("the project has no billing account", link)
	}
}

package prepare

import (
	"context"
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strings"

	"google.golang.org/api/oauth2/v2"

	"mayfly.dev/mayfly/internal/cloud/cloudapi"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
	"mayfly.dev/mayfly/internal/laptop/badinput"
	"mayfly.dev/mayfly/internal/laptop/quota"
)

// offeredGPUs fill the largest machine of the model that a job gets unless it names another.
var offeredGPUs = placement.GPUs{Model: "H100", Count: 8}

const howToRequest = "To ask for GPU quota, add --request-quota MODEL:COUNT, such as H100:8 or L4:1."

// requests are those that are to be filed.
type requests struct {
	book    *quota.Book
	demands []quota.Demand
	// err is why some were not.
	err error
}

// ParseQuota reads GPUs that are written as in a job, and the address for Google's answer, which may be empty.
func ParseQuota(texts []string, email string) (wanted []placement.GPUs, _ error) {
	if address, err := mail.ParseAddress(email); email != "" && (err != nil || address.Address != email) {
		return nil, badinput.Errorf("--email: %q is not an address", email)
	}
	models := slices.DeleteFunc(placement.Builtin().GPUModels(), func(model string) bool { return model == placement.NoGPU })
	for _, text := range texts {
		var gpu spec.GPU
		switch err := gpu.UnmarshalText([]byte(text)); {
		case err == nil && !slices.Contains(models, gpu.Model):
			return nil, badinput.Errorf("--request-quota: %q is no GPU that Mayfly knows; %s", gpu.Model, spec.Suggest(gpu.Model, models))
		case err != nil || gpu.Count == 0 || gpu.Profile != "":
			return nil, badinput.Errorf("--request-quota %s: write a model and a count, such as H100:8", text)
		}
		wanted = append(wanted, gpu.Whole())
	}
	return wanted, nil
}

// sells returns a test of whether a region has the GPUs on Spot VMs.
func sells(gpus placement.GPUs) func(region string) bool {
	return func(region string) bool {
		_, sold := quota.SmallestOnSpot(gpus.Model, region)
		return sold
	}
}

func checkSold(wanted []placement.GPUs, regions []string) error {
	for _, gpus := range wanted {
		if isSeller := sells(gpus); !slices.ContainsFunc(regions, isSeller) {
			sellers := slices.DeleteFunc(placement.Builtin().Regions(), func(region string) bool { return !isSeller(region) })
			return badinput.Errorf("--request-quota: none of the deployment's regions sells the %s on Spot VMs; add a --region of %s",
				gpus.Model, strings.Join(sellers, ", "))
		}
	}
	return nil
}

// settleQuota fails only for quota that was asked for by name. Without GPUs a deployment still works.
func (p *Preparation) settleQuota(ctx context.Context, isNew bool) (err error) {
	if len(p.Quota) > 0 {
		if p.requests, err = p.lacking(ctx, p.Quota); err != nil || len(p.requests.demands) == 0 {
			return err
		}
		return p.findEmail(ctx)
	}
	if !isNew || !slices.ContainsFunc(p.regions, sells(offeredGPUs)) {
		return nil
	}
	offer, err := p.lacking(ctx, []placement.GPUs{offeredGPUs})
	if err == nil && len(offer.demands) > 0 && p.Ask != nil {
		err = p.findEmail(ctx)
	}
	switch {
	case err != nil:
		p.Say("Going on without asking for GPU quota: %v", err)
	case len(offer.demands) == 0:
	case p.agrees(fmt.Sprintf("A request costs nothing. The answer goes to %s, and can take days.\nAsk Google for that?", p.Email)):
		p.requests = offer
	default:
		p.Say("%s", howToRequest)
	}
	return ctx.Err()
}

// lacking says what the project has too little of, and returns what has yet to be requested.
func (p *Preparation) lacking(ctx context.Context, wanted []placement.GPUs) (requests, error) {
	book, err := quota.Read(ctx, p.site.Access, p.site.Project)
	if err != nil {
		return requests{}, fmt.Errorf("read the quotas: %s", cloudapi.MessageOf(err))
	}
	var names, lines []string
	for _, gpus := range wanted {
		names = append(names, fmt.Sprintf("%s:%d", gpus.Model, gpus.Count))
	}
	found := requests{book: book}
	var refusal error
	for _, d := range slices.DeleteFunc(book.ToRunOnSpot(wanted, p.regions), quota.Demand.IsMet) {
		line := fmt.Sprintf("  %s: %s must be %s", d.ToRaise.Place(), d.ToRaise, d.Needed)
		switch earlier, _ := book.RequestFor(d.ToRaise); {
		case earlier.Pending && earlier.Limit >= d.Needed:
			lines = append(lines, line+"; Google has yet to answer the request")
			continue
		case earlier.Answer != "":
			line += "; Google answered the last request: " + earlier.Answer
		}
		lines, found.demands = append(lines, line), append(found.demands, d)
		if refusal == nil {
			refusal = book.CheckMayAsk(d.ToRaise)
		}
	}
	if len(lines) > 0 {
		p.Say("The project has too little quota for %s on Spot VMs:\n%s", strings.Join(names, " and "), strings.Join(lines, "\n"))
	} else if len(p.Quota) > 0 {
		p.Say("The project already has the quota for %s on Spot VMs.", strings.Join(names, " and "))
	}
	return found, refusal
}

// findEmail takes the signed-in person's address. Nobody reads a service account's.
func (p *Preparation) findEmail(ctx context.Context) error {
	if p.Email != "" {
		return nil
	}
	access, err := p.site.Access.ForProject(ctx, p.site.Project)
	if err != nil {
		return err
	}
	service, err := oauth2.NewService(ctx, access.Options("/")...)
	if err != nil {
		return err
	}
	account, err := service.Userinfo.Get().Context(ctx).Do()
	if err != nil || account.Email == "" || strings.HasSuffix(account.Email, ".gserviceaccount.com") {
		return badinput.Errorf("a request for quota needs an address that Google can answer; add --email")
	}
	p.Email = account.Email
	return nil
}

func (p *Preparation) fileRequests(ctx context.Context) {
	pending := false
	for _, d := range p.requests.demands {
		request, err := p.requests.book.Ask(ctx, d.ToRaise, d.Needed, p.Email)
		if err != nil {
			p.requests.err = errors.Join(p.requests.err, err)
			continue
		}
		pending = pending || request.Pending
		p.Say("%s", strings.TrimSpace(fmt.Sprintf("Asked for %s of %s in %s. %s", d.Needed, d.ToRaise, d.ToRaise.Place(), request.Answer)))
	}
	if p.requests.demands = nil; pending {
		p.Say(`Google will write to %s. "mayfly doctor" shows when the quota is there; jobs with gpu: none need not wait.`, p.Email)
	}
}

// Unfiled says which requests for quota Google did not take. That is no reason to stop a deploy, so it is for the end.
func (p *Preparation) Unfiled() error { return p.requests.err }

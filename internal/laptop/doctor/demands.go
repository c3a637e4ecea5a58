package doctor

import (
	"fmt"

	"mayfly.dev/mayfly/internal/laptop/quota"
)

// judge says whether a quota is high enough, and how to raise it.
func (e *exam) judge(book *quota.Book, d quota.Demand) Finding {
	detail := fmt.Sprintf("%s: %s is %s", d.Counted.Place(), d.Counted, d.Limit)
	if d.Counted != d.ToRaise {
		detail = fmt.Sprintf("%s: no Spot quota, so %s counts, and is %s", d.Counted.Place(), d.Counted, d.Limit)
	}
	switch {
	case !d.IsMet():
		return failed(fmt.Sprintf("%s, too low for %s", detail, d.Needed), e.raise(book, d))
	case d.Doubtful:
		return skipped(detail + "; but Spot quota has been requested, which may have ended that")
	default:
		return passed("%s", detail)
	}
}

func (e *exam) raise(book *quota.Book, d quota.Demand) string {
	request, exists := book.RequestFor(d.ToRaise)
	if request.Pending && request.Limit >= d.Needed {
		return fmt.Sprintf("Wait for Google's answer to the request for %s of %s.", request.Limit, d.ToRaise)
	}
	if err := book.CheckMayAsk(d.ToRaise); err != nil {
		return err.Error()
	}
	if !exists {
		return d.ToRaise.Command(e.project, "create", d.Needed)
	}
	fix := d.ToRaise.Command(e.project, "update "+request.ID, d.Needed)
	if request.Answer != "" {
		fix = fmt.Sprintf("The last request, for %s, was answered: %s\n%s", request.Limit, request.Answer, fix)
	}
	return fix
}

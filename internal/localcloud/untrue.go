package localcloud

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// rewrites are the faults in which Google takes no notice of a part of a request. Each acts on the calls whose path ends so.
var rewrites = []struct {
	fault       fault.Kind
	pathEnd     string
	part        *regexp.Regexp
	replacement string
}{
	{fault.KeepParts, "/compose", regexp.MustCompile(`("deleteSourceObjects":)\s*true`), "${1}false"},
	{fault.TemplateDisks, "/instances", regexp.MustCompile(`("diskSizeGb":)\s*"\d+"`), `${1}"` + strconv.Itoa(bootDiskGB) + `"`},
	{fault.AnyReservation, "/instances", regexp.MustCompile(`"NO_RESERVATION"`), `"ANY_RESERVATION"`},
	{fault.NoImageNames, "/instances", regexp.MustCompile(`/global/images/mayfly-`), "/global/images/no-such-"},
}

// untrue makes false what Mayfly assumes of Google Cloud, so that "mayfly verify" can be seen to notice.
func (c *cloud) untrue(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.Method == http.MethodDelete && c.faults.Has(fault.ForgetRequests) {
			query.Del("requestId")
			r.URL.RawQuery = query.Encode()
		}
		name := query.Get("name")
		if strings.HasPrefix(name, "workdirs/parts/") && strings.HasSuffix(name, "99") && c.faults.Has(fault.CrowdedWrites) {
			rest.WriteError(w, rest.Reasoned(http.StatusTooManyRequests, "rateLimitExceeded", "The request rate is too high."))
			return
		}
		for _, rewrite := range rewrites {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, rewrite.pathEnd) && c.faults.Has(rewrite.fault) {
				body, _ := io.ReadAll(r.Body) // The handler refuses what is cut short.
				r.Body = io.NopCloser(bytes.NewReader(rewrite.part.ReplaceAll(body, []byte(rewrite.replacement))))
			}
		}
		next.ServeHTTP(w, r)
	})
}

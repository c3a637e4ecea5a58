package cloudapi

import (
	"errors"
	"net/http"

	"google.golang.org/api/googleapi"
)

// StatusOf returns the HTTP status of Google's refusal, or zero for any other error.
func StatusOf(err error) int {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		return reply.Code
	}
	return 0
}

// IsForbidden reports whether Google answered 403.
func IsForbidden(err error) bool { return StatusOf(err) == http.StatusForbidden }

// IsNotFound reports whether Google answered 404.
func IsNotFound(err error) bool { return StatusOf(err) == http.StatusNotFound }

// BlamesQuotaProject reports whether a call was refused before its API saw it: see ForProject.
func BlamesQuotaProject(err error) bool {
	return IsForbidden(err) && quotaProjectTrouble.MatchString(err.Error())
}

// MessageOf leaves out the page of JSON that Google's errors print.
func MessageOf(err error) string {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok && reply.Message != "" {
		return reply.Message
	}
	return err.Error()
}

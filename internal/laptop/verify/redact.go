package verify

import (
	"regexp"
	"strings"
)

// The jobs are given no secret, but a message from Google or from a VM may hold anything.
var redactions = []struct {
	pattern *regexp.Regexp
	shown   string
}{
	// The path or the query of an address may be what grants access.
	{regexp.MustCompile(`\bhttps?://[^\s"']+`), "ADDRESS"},
	{regexp.MustCompile(`(?i)\b(bearer|basic)\s+[\w.~+/=-]{8,}`), "$1 TOKEN"},
	{regexp.MustCompile(`\b(ya29\.|eyJ|AIza|1//)[\w.-]{10,}`), "TOKEN"},
	{regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)+`), "ACCOUNT"},
	{regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b`), "ADDRESS"},
	// A project's number, or a VM's.
	{regexp.MustCompile(`\b\d{11,}\b`), "NUMBER"},
}

// redact takes out of a text whatever could grant access, or tell whose deployment it is.
func redact(text, project string) string {
	for _, r := range redactions {
		text = r.pattern.ReplaceAllString(text, r.shown)
	}
	return strings.ReplaceAll(text, project, "PROJECT")
}

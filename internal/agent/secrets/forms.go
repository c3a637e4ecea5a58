package secrets

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"mayfly.dev/mayfly/internal/core/plaintext"
)

const (
	// minSecretPart keeps a key's lone braces, or a port's number, from being hidden all through the log.
	minSecretPart = 8
	// minNamedPart is for a JSON value whose name says that it is secret.
	minNamedPart = 3
	// maxQuotedTwice bounds the parts that are also looked for under two layers of quoting, which makes many forms.
	maxQuotedTwice = 256
)

var (
	soundsSecret = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|auth|credential|^pw$|^pin$`)
	// publicFields of a service account's key are words that ordinary output is full of.
	publicFields = []string{"type", "project_id", "universe_domain", "auth_uri", "token_uri", "auth_provider_x509_cert_url"}
)

// Forms are all the texts that would give some secrets away. They come longest first, so that one which starts with
// another is hidden whole.
type Forms [][]byte

// FormsOf takes the secrets' values, by any key.
func FormsOf(values map[string]string) Forms {
	forms := map[string]bool{}
	for _, value := range values {
		for _, part := range secretParts(value) {
			for _, once := range quotings(part) {
				forms[once] = true
				if len(part) <= maxQuotedTwice && once != part {
					for _, twice := range quotings(once) {
						forms[twice] = true
					}
				}
			}
		}
	}
	var list Forms
	for form := range forms {
		list = append(list, []byte(form))
	}
	slices.SortFunc(list, func(a, b []byte) int { return cmp.Or(cmp.Compare(len(b), len(a)), bytes.Compare(a, b)) })
	return list
}

// secretParts returns a secret, its lines and, if it is JSON, its values: programs print those apart.
func secretParts(value string) []string {
	// Secrets are often stored with a newline.
	whole := strings.TrimSpace(value)
	if whole == "" {
		return nil
	}
	parts := []string{whole}
	for line := range strings.Lines(whole) {
		line = strings.TrimSpace(line)
		if len(line) >= minSecretPart && line != whole {
			parts = append(parts, line)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(plaintext.Decode([]byte(whole))))
	decoder.UseNumber()
	var document any
	if strings.ContainsAny(whole, `{["`) && decoder.Decode(&document) == nil {
		parts = append(parts, jsonParts(document, minSecretPart)...)
	}
	return parts
}

func jsonParts(value any, shortest int) (parts []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			switch {
			case value["type"] == "service_account" && slices.Contains(publicFields, name):
			case soundsSecret.MatchString(name):
				parts = append(parts, jsonParts(field, minNamedPart)...)
			default:
				parts = append(parts, jsonParts(field, shortest)...)
			}
		}
	case []any:
		for _, item := range value {
			parts = append(parts, jsonParts(item, shortest)...)
		}
	case string, json.Number:
		if text := strings.TrimSpace(fmt.Sprint(value)); len(text) >= shortest {
			parts = secretParts(text)
		}
	}
	return parts
}

var (
	escapedByPrintf  = regexp.MustCompile("[ '\"\\\\|&;()<>!{}*\\[?\\]^$`,]|^[~#]")
	escapedInDoubles = regexp.MustCompile("[\"\\\\$`]")
	reprEscapes      = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
	dollarEscapes    = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "\x1b", `\E`)
)

// quotings returns a text as it is, and as it looks between the quotes of shells and languages.
func quotings(text string) []string {
	var plainJSON bytes.Buffer
	encoder := json.NewEncoder(&plainJSON)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Any string can be encoded.
	inJSON := unquoted(strings.TrimSpace(plainJSON.String()))
	goJSON, _ := json.Marshal(text)
	inDollars := dollarEscapes.Replace(text)
	forms := []string{
		text,
		strings.ReplaceAll(text, `'`, `'\''`),  // set -x
		strings.ReplaceAll(text, `'`, `'"'"'`), // dash, and Python's shlex
		escapedByPrintf.ReplaceAllString(text, `\${0}`),  // printf %q
		escapedInDoubles.ReplaceAllString(text, `\${0}`), // export -p
		inDollars,                                // bash's $'...', and Python's repr
		strings.ReplaceAll(inDollars, `\'`, `'`), // repr, between double quotes
		withByteEscapes(inDollars, `\%03o`),      // $'...' without a UTF-8 locale
		inJSON,
		withUnicodeEscapes(inJSON), // Python's json
		unquoted(string(goJSON)),
		unquoted(strconv.Quote(text)), // the agent's own messages
		strings.ReplaceAll(inJSON, "/", `\/`),
		strings.ReplaceAll(withUnicodeEscapes(inJSON), "/", `\/`), // PHP's json
		url.QueryEscape(text),
	}
	repr := reprEscapes.Replace(text)
	for _, inRepr := range []string{repr, strings.ReplaceAll(repr, "'", `\'`)} {
		forms = append(forms, withByteEscapes(inRepr, `\x%02x`)) // Python's bytes
	}
	for _, kept := range keptInURLs {
		forms = append(forms, percentEncoded(text, kept))
	}
	return forms
}

// keptInURLs holds, for each common encoder, the punctuation that it leaves as it is.
var keptInURLs = []string{
	"",                    // curl, and Python's quote with safe=""
	"/",                   // Python's quote
	"!'()*",               // encodeURIComponent
	"!'()*;/?:@&=+$,#",    // encodeURI
	"!'()*;/?:@&=+$,#[]%", // Python's requests
	"$&+=:@",              // a segment of a path, in Go
	"$&+=,;",              // a password, in Go
}

func percentEncoded(text, kept string) string {
	var out strings.Builder
	for _, b := range []byte(text) {
		if strings.IndexByte(kept, b) >= 0 {
			out.WriteByte(b)
		} else {
			out.WriteString(strings.ReplaceAll(url.QueryEscape(string([]byte{b})), "+", "%20"))
		}
	}
	return out.String()
}

func unquoted(text string) string { return text[1 : len(text)-1] }

func withByteEscapes(text, format string) string {
	var out strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' {
			fmt.Fprintf(&out, format, b)
		} else {
			out.WriteByte(b)
		}
	}
	return out.String()
}

func withUnicodeEscapes(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

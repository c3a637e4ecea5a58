package workdir

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/plaintext"
)

// maxCredentialBytes is more than a key with its chain of certificates takes. No larger file is opened.
const maxCredentialBytes = 64 << 10

var (
	dotenvName  = regexp.MustCompile(`^\.env(rc)?([._-].*)?$`)
	exampleName = regexp.MustCompile(`[._-](example|sample|template|tmpl|dist|defaults?|schema)\b`)
	keyName     = regexp.MustCompile(`^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$|\.(p12|pfx|ppk)$`)
	loginNames  = []string{".netrc", "_netrc", ".git-credentials", ".pypirc", ".pgpass"}
	secretLine  = regexp.MustCompile(`(?im)^[^#=\n]*(token|key|secret|pass(word|wd|phrase)?|pwd?|auth|credentials?|dsn|_pat)\d*(_\w+)?[ \t]*=[ \t]*\S`)
	urlPassword = regexp.MustCompile(`(?im)^[^#\n]*(://[^/\s:@]*:[^/\s@]+@|[?&;](password|pwd|token|key|sig)=)`)
	backupMarks = regexp.MustCompile(`^#|(#|~|\.~\d+~|\.(bak|backup|old|orig|save))+$`)
	commentLine = regexp.MustCompile(`(?m)^#.*`)
	keyHeader   = regexp.MustCompile(`(?m)^-----BEGIN [A-Z0-9 ]*PRIVATE KEY`)
	keyFileEdge = regexp.MustCompile(`^(-----BEGIN |Bag Attributes)|\n-----END [A-Z0-9 ]+-----$`)
	googleTypes = []string{"service_account", "authorized_user", "impersonated_service_account", "external_account_authorized_user"}
)

// credentialKind says what kind of credential a file is, or nothing.
func credentialKind(file string, info fs.FileInfo) string {
	name := backupMarks.ReplaceAllString(strings.ToLower(info.Name()), "")
	isExample := exampleName.MatchString(name)
	switch {
	case info.IsDir():
		return "" // A virtual environment is often called .env.
	case dotenvName.MatchString(name) && !isExample:
		return "a file of variables"
	case keyName.MatchString(name):
		return "a private key"
	case slices.Contains(loginNames, name) || (name == "credentials" && filepath.Base(filepath.Dir(file)) == ".aws"):
		return "a file of passwords"
	case !info.Mode().IsRegular() || info.Size() > maxCredentialBytes:
		return ""
	}
	content, _ := os.ReadFile(file) // What cannot be read cannot be packed either, and that is reported.
	content = bytes.TrimSpace(commentLine.ReplaceAll(plaintext.Decode(content), nil))
	switch extension := filepath.Ext(name); {
	case extension == ".env" && !isExample && (secretLine.Match(content) || urlPassword.Match(content)):
		return "a file of variables"
	// Code that merely quotes a key is not one.
	case (extension == ".pem" || extension == ".key" || keyFileEdge.Match(content)) && keyHeader.Match(content):
		return "a private key"
	case isGoogleKey(content):
		return "a key to a Google account"
	default:
		return ""
	}
}

func isGoogleKey(content []byte) bool {
	var key struct{ Type string }
	return bytes.HasPrefix(content, []byte("{")) && json.Unmarshal(content, &key) == nil && slices.Contains(googleTypes, key.Type)
}

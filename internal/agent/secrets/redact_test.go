package secrets

import (
	"bytes"
	"flag"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func redact(t require.TestingT, secrets map[string]string, writes ...string) string {
	var out bytes.Buffer
	r := NewRedactor(&out, secrets)
	for _, write := range writes {
		_, err := r.Write([]byte(write))
		require.NoError(t, err)
	}
	require.NoError(t, r.Flush())
	return out.String()
}

func TestSecretsAreHiddenInAnyShape(t *testing.T) {
	secrets := map[string]string{"SHORT": "token\n", "LONG": "token-two", "KEY": "{\n  \"key\": \"abcdef\"\n}", "EMPTY": ""}
	assert.Equal(t, "[secret], [secret] { [secret] } tok", redact(t, secrets, "token, tok", "en-t", `wo { "key": "abcdef" } tok`))
}

func TestRedactionDoesNotDependOnHowOutputIsSplit(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[ab]{1,4}`)
		secrets := map[string]string{"A": word.Draw(t, "a"), "B": word.Draw(t, "b")}
		writes := rapid.SliceOf(rapid.StringMatching(`[ab ]{0,5}`)).Draw(t, "writes")
		got := redact(t, secrets, writes...)
		require.Equal(t, redact(t, secrets, strings.Join(writes, "")), got)
		require.NotContains(t, got, secrets["A"])
		require.NotContains(t, got, secrets["B"])
	})
}

func TestSecretsAreHiddenAsBashQuotesThem(t *testing.T) {
	const script = `set -x; : "$S" "a $S b"; : "$(printf %q "$S")"; set +x; export -p | grep ' S='; echo "${S@Q}"`
	for _, secret := range []string{"left'right", `left "$x" \right!`, "left\tright", "left\u00e9'right", "left\nright"} {
		for _, locale := range []string{"C", "C.UTF-8"} {
			cmd := exec.Command("bash", "-c", script)
			cmd.Env = append(cmd.Environ(), "S="+secret, "LC_ALL="+locale)
			output, _ := cmd.CombinedOutput() // An old bash fails at the last command.
			require.Contains(t, string(output), "right")
			assert.NotContains(t, redact(t, map[string]string{"S": secret}, string(output)), "right")
		}
	}
}

func TestSecretsAreHiddenAsURLsJSONAndBytesQuoteThem(t *testing.T) {
	for _, printed := range []string{
		`a/b%2B%C3%A9%20%27c`, `a%2Fb%2B%C3%A9%20'c`, `a/b+%C3%A9%20'c`, `a%2Fb+%C3%A9%20%27c`, `a%2Fb%2B%C3%A9%20%27c`,
		`a\/b+é 'c`, `a\/b+\u00e9 'c`, `a/b+\xc3\xa9 'c`, `a/b+\xc3\xa9 \'c`,
	} {
		assert.Equal(t, redacted, redact(t, map[string]string{"S": "a/b+é 'c"}, printed))
	}
}

func TestTheValuesOfAJSONSecretAreHidden(t *testing.T) {
	secrets := map[string]string{
		"DB":  `{"user":"bob","password":"abc12","port":5432,"more":[{"dsn":"host/caf\u00e9/db"}],"inner":"{\"token\":\"t0k3n\"}"}`,
		"KEY": `{"type":"service_account","private_key":"first line\nsecond line\n"}`,
	}
	assert.Equal(t, "bob [secret] 5432 [secret] [secret] [secret] service_account [secret] [secret]",
		redact(t, secrets, `bob abc12 5432 host/café/db host/caf\u00e9/db t0k3n service_account second line first line\nsecond line`))
}

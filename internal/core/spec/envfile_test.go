package spec_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"mayfly.dev/mayfly/internal/core/spec"
)

func withEnvFile(text string, env ...string) (spec.Job, error) {
	return parse("run: x\nenv: {OWN: job, LR: job}", spec.Flags{Env: env, EnvFiles: []spec.EnvFile{{Name: "ci.env", Data: []byte(text)}}})
}

func TestAnEnvFileAsPeopleSaveIt(t *testing.T) {
	const clean = "# rates\nLR=1e-5\n\nexport PYTHON = 3.10 # not 3.1\nNOTE=\"two\\nlines\"\nPRICE='$5 or $HOME'\nURL=http://a/b?c=d#e\nESCAPED=\\$HOME\nSUM=\"5$\"\nEMPTY=\nLAST=file\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	require.NoError(t, err)
	for _, text := range []string{clean, "\ufeff" + clean, wide, strings.TrimSpace(clean)} {
		job, err := withEnvFile(text, "LAST=flag")
		require.NoError(t, err)
		assert.Equal(t, map[string]string{
			"OWN": "job", "LR": "1e-5", "PYTHON": "3.10", "NOTE": "two\nlines", "PRICE": "$5 or $HOME", "URL": "http://a/b?c=d#e", "EMPTY": "",
			"ESCAPED": "$HOME", "SUM": "5$", "LAST": "flag",
		}, job.Env)
	}
}

func TestAMistakeInAnEnvFileHasALineAndNoValue(t *testing.T) {
	for line, problem := range map[string]string{
		"hunter2":            "expected NAME=value",
		`KEY="hunter2`:       "expected NAME=value",
		"=hunter2":           "expected NAME=value",
		"KEY=hunter2$HOME":   "single quotes",
		`KEY="hunter2${A}"`:  "single quotes",
		"KEY=$A # '$A'":      "single quotes",
		"1KEY=hunter2":       "cannot name a variable",
		"MAYFLY_ATTEMPT=one": "Mayfly sets",
		"KEY=hunter2\xff":    "not UTF-8",
	} {
		_, err := withEnvFile("A=1\n" + line)
		require.ErrorContains(t, err, problem, line)
		assert.Regexp(t, `^\s*ci.env(, line 2: |: it is not)`, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

package plaintext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecodeGivesUTF8WithoutAMark(t *testing.T) {
	for saved, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"aé":                    "aé",
		"\ufeffaé":              "aé",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		// Latin-1 stays invalid, so that a caller can refuse it.
		"a\xe9b": "a\xe9b",
	} {
		assert.Equal(t, want, string(Decode([]byte(saved))), "%q", saved)
	}
}

func TestUnixLinesKeepsTheNumberOfLines(t *testing.T) {
	assert.Equal(t, "a\n\nb\nc\n", string(UnixLines([]byte("a\r\n\r\nb\rc\n"))))
}

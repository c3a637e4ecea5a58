package table

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARowThatStartsWithASpreadsheetsErrorIsNoComment(t *testing.T) {
	_, rows, err := Read(strings.NewReader("# by hand\ntime,gpus\n#DIV/0!,8\n#NOTE, a comment\n#N/A,4\n600,2\n"), nil)
	require.NoError(t, err)
	assert.Equal(t, []Row{{3, []string{"#DIV/0!", "8"}}, {5, []string{"#N/A", "4"}}, {6, []string{"600", "2"}}}, rows)
	_, err = rows[0].Number(0)
	assert.ErrorContains(t, err, `line 3: "#DIV/0!" is not a number`)
}

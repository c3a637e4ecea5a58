package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeepUnknown(t *testing.T) {
	for name, c := range map[string]struct{ stored, before, after, want string }{
		"at the top":                            {`{"a":1,"x":[1]}`, `{"a":1}`, `{"a":2}`, `{"a":2,"x":[1]}`},
		"a field cleared":                       {`{"a":1,"b":{"c":1,"x":1},"x":1}`, `{"a":1,"b":{"c":1}}`, `{"a":1}`, `{"a":1,"x":1}`},
		"a zero spelt out":                      {`{"a":false}`, `{}`, `{"a":true}`, `{"a":true}`},
		"in an object that was otherwise empty": {`{"b":{"x":1}}`, `{}`, `{"b":{"c":1}}`, `{"b":{"c":1,"x":1}}`},
		"by number": {
			`{"l":[{"number":1,"x":1},{"number":2,"x":2}]}`, `{"l":[{"number":1},{"number":2}]}`,
			`{"l":[{"number":2,"gone":true},{"number":3}]}`, `{"l":[{"gone":true,"number":2,"x":2},{"number":3}]}`,
		},
		"by value":          {`{"l":[{"p":"a","x":1}]}`, `{"l":[{"p":"a"}]}`, `{"l":[{"p":"b"},{"p":"a"}]}`, `{"l":[{"p":"b"},{"p":"a","x":1}]}`},
		"a change of kind":  {`{"run":["a"],"x":1}`, `{"run":["a"]}`, `{"run":"a"}`, `{"run":"a","x":1}`},
		"digits and markup": {`{"x":12345678901234567890,"y":"<&>"}`, `{}`, `{"a":null}`, `{"a":null,"x":12345678901234567890,"y":"<&>"}`},
	} {
		got, err := KeepUnknown([]byte(c.stored), []byte(c.before), []byte(c.after))
		require.NoError(t, err, name)
		assert.Equal(t, c.want+"\n", string(got), name)
	}
}

func TestKeepUnknownIsFreeWhenAllIsKnown(t *testing.T) {
	stored, after := []byte(`{"a":1}`), []byte(`{"a":2}`)
	assert.Zero(t, testing.AllocsPerRun(1, func() { _, _ = KeepUnknown(stored, stored, after) }))
}
